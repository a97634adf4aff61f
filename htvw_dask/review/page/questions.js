// A page of the photos that are most worth an answer.
import { press, restAreNo } from "./actions.js";
import { h } from "./dom.js";
import { grid } from "./grid.js";
import { densityButton } from "./listing.js";
import { button, key, link, named } from "./parts.js";
import { askPassed, conceptOf, nextPage, unanswered } from "./state.js";
import { on, update } from "./store.js";
import { plural } from "./words.js";

export const yesAndNo = (photo, handle, mark, tabIndex) =>
  h(".marks", null, [["Yes", true], ["No", false]].map(([label, value]) =>
    button(label, on(press, photo, handle, value), label.toLowerCase(), { tabIndex, "aria-pressed": mark === label.toLowerCase() })));

function ending({ total, n_open: left, error }) {
  if (total === null) return h("p.empty", null, "Choosing the next photos…");
  if (total > 0) return null;
  return h("p.empty", null, error ?? (left ? [`You passed over the last ${plural(left, "photo")}. `, button("Ask again", on(askPassed))] : "Every photo is answered for this concept."));
}

export function questions(state) {
  const [{ name, handle, settled, learned, advice }, { list }] = [conceptOf(state), state.screen];
  const onclick = (photo) => update(press, photo, handle, true);
  const hint = state.isDense ? "Click those that show it." : [key("Y"), " yes ", key("N"), " no ", key("Space"), " enlarge. Leave out those that you cannot tell."];
  const note = (settled && "More answers would gain little for this concept. You can move on.") || advice;
  return [
    h(".row.question", null, h("p", null, "Which of these show ", h("b", null, named(name)), "?"), densityButton(state)),
    grid(state, "questions", { onclick, extras: (photo, marks) => yesAndNo(photo, handle, marks[handle], -1) }),
    ending(list),
    // Below the photos, so that none moves under the pointer when a note appears.
    learned === false
      ? h("p.note.after", null, "It has no example yet, so these photos are drawn at random. It is quicker to ", link({ view: "groups" }, null, "browse and tick a few"), ".")
      : note && h("p.note.after", null, note),
    h(
      ".bar", null,
      h("span.faint.hint", null, hint),
      button([state.isDense ? "The rest are No; go on" : "The rest are No", key("R")], on(restAreNo), state.isDense ? "primary" : "", { disabled: !unanswered(state).length }),
      button(["Next page", key("↵")], on(nextPage), state.isDense ? "" : "primary", { id: "next" }),
    ),
  ];
}
