// A page of the photos that are most worth an answer.
import { goOn, press, restAreNo } from "./actions.js";
import { h } from "./dom.js";
import { grid } from "./grid.js";
import { densityButton } from "./listing.js";
import { button, key, link, named } from "./parts.js";
import { askPassed, conceptOf, unanswered } from "./state.js";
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

function adviceFor({ settled, learned, advice }) {
  if (learned === false)
    return h("p.note.after", null, "It has no example yet, so these photos are drawn at random. It is quicker to ", link({ view: "groups" }, null, "browse and tick a few"), ".");
  const note = (settled && "More answers would gain little for this concept. You can move on, or measure it.") || advice;
  return note && h("p.note.after", null, note);
}

export function questions(state, notes = adviceFor(conceptOf(state))) {
  const [{ name, handle }, { list }] = [conceptOf(state), state.screen];
  const onclick = (photo) => update(press, photo, handle, true);
  const hint = state.isDense ? "Click those that show it." : [key("Y"), " yes ", key("N"), " no ", key("Space"), " enlarge. Leave out those that you cannot tell."];
  return [
    h(".row.question", null, h("p", null, "Which of these show ", h("b", null, named(name)), "?"), densityButton(state)),
    grid(state, "questions", { onclick, extras: (photo, marks) => yesAndNo(photo, handle, marks[handle], -1) }),
    ending(list),
    notes, // below the photos, so that none moves under the pointer when a note appears
    h(
      ".bar", null,
      h("span.faint.hint", null, hint),
      button([state.isDense ? "The rest are No; go on" : "The rest are No", key("R")], on(restAreNo), state.isDense ? "primary" : "", { disabled: !unanswered(state).length }),
      button(["Next page", key("↵")], on(goOn), state.isDense ? "" : "primary", { id: "next" }),
    ),
  ];
}
