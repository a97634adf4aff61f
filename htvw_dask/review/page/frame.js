// The whole page: the top bar, the list of concepts, and whatever the screen and the dialogs show.
import { openDialog, undo } from "./actions.js";
import { browse } from "./browse.js";
import { conceptView } from "./concept.js";
import { dialog } from "./dialogs.js";
import { h } from "./dom.js";
import { openResults } from "./keys.js";
import { lightbox } from "./lightbox.js";
import { button, link, named, rangeBar } from "./parts.js";
import { conceptOf, go, set } from "./state.js";
import { on, update } from "./store.js";
import { number, plural } from "./words.js";

function status({ outbox, screen, run }) {
  if (outbox.length) return "Recording…";
  if (screen.cut !== null) return "The cut is not moved yet";
  return run.unsaved ? "Answers kept; the results will follow" : run.concepts.length > 0 && "All saved";
}

const top = (state) =>
  h(
    "header", { id: "top" },
    button("☰", on(set, { isMenuOpen: !state.isMenuOpen }), "quiet", { id: "menu", "aria-label": "Concepts and views", "aria-expanded": state.isMenuOpen }),
    link({}, { className: "brand" }, h("img", { src: "icon.svg", alt: "", width: 22, height: 22 }), "htvw"),
    h("bdi", { id: "archive" }, state.run.name),
    h("span", { id: "saved", role: "status" }, status(state)),
    button("Keys", on(openDialog, "keys"), "quiet", { id: "keys", title: "Keyboard (?)" }),
    button("Undo", on(undo), "", { id: "undo", disabled: !state.undoable.length, title: `Undo (U) ${state.undoable.at(-1)?.description ?? ""}` }),
    !state.run.only_measures && button("Results", on(openResults), "", { id: "save", title: "Write the tables, the model and the report now (S)" }),
  );

function side({ run, screen: { route }, conceptFilter, isMenuOpen }) {
  const views = [["groups", "Groups"], ["all", "All photos", run.n_photos], ["nothing", "No label"], ["skipped", "Skipped", run.n_skipped]];
  const search = ({ key, target }) => key === "Enter" && target.value.trim() && update(go, { view: "search", text: target.value.trim() });
  const wanted = conceptFilter.trim().toLowerCase();
  const entries = run.concepts.filter(({ name }) => name.toLowerCase().includes(wanted)).map((concept) =>
    link(
      { concept: concept.handle }, { key: concept.handle, "aria-current": concept.handle === route.concept },
      named(concept.name),
      h("small", null, concept.learned === undefined ? "…" : concept.learned ? number(concept.found) : "new"),
      concept.found > 0 && !run.only_measures && rangeBar(concept),
    ));
  const field = (id, label, properties) => h("input", { id, key: id, type: "search", maxLength: 200, placeholder: label, "aria-label": label, ...properties });
  return h(
    "nav", { id: "side", "aria-label": "Concepts and views", "data-open": isMenuOpen },
    run.reads_words && field("search", "Search by words", { onkeydown: search }),
    !run.only_measures && h("div", { id: "views" }, views.map(([view, label, count]) =>
      link({ view }, { "aria-current": route.view === view }, label, count > 0 && h("small", null, number(count))))),
    h(".side-heading", null, h("h2", null, "Concepts"), !run.only_measures && button("+ New", on(openDialog, "add"), "quiet", { id: "add" })),
    (run.concepts.length >= 12 || wanted) &&
      field("filter", "Find a concept", { value: conceptFilter, oninput: ({ target }) => update(set, { conceptFilter: target.value }) }),
    h("div", { id: "concepts" }, entries.length ? entries : h("p.faint", null, wanted ? "No concept has that name." : "None yet. Tick a few photos and label them.")),
  );
}

function screen(state) {
  const { route } = state.screen;
  if (route.concept) return conceptOf(state) && conceptView(state);
  return route.view && browse(state);
}

export function page(state) {
  const { run, trouble, outbox } = state;
  const waiting = outbox.length > 0 && ` ${plural(outbox.length, "change")} not recorded yet. All earlier ones are safe.`;
  const message = trouble ? { text: [trouble, waiting], isError: true } : state.toast;
  // A modal dialog covers all that is outside it.
  const toast = message && h("div", { id: "toast", key: "toast", role: "alert", "data-error": message.isError }, message.text);
  if (!run) return [h("p.empty", null, "Opening…"), toast];
  return [
    top(state),
    side(state),
    h("main", { key: state.screen.key, tabIndex: -1 }, run.advice && h("p.note", { role: "alert" }, run.advice), screen(state)),
    state.isEnlarged && lightbox(state, !state.dialog && toast),
    state.dialog ? dialog(state, toast) : !state.isEnlarged && toast,
  ];
}
