// One concept: how it stands, and its tabs.
import { openDialog } from "./actions.js";
import { cut } from "./cut.js";
import { h } from "./dom.js";
import { filters, listing } from "./listing.js";
import { measure } from "./measure.js";
import { button, link, named, rangeBar } from "./parts.js";
import { questions } from "./questions.js";
import { conceptOf, tabOf, tabsOf } from "./state.js";
import { on } from "./store.js";
import { number, plural, range } from "./words.js";

const SOURCES = { "": "Given, answered and predicted", predicted: "Predicted", answered: "Answered Yes", given: "Given", refused: "Answered No", unjudged: "Sampled, and not judged" };
const finds = (state) => [!state.run.only_measures && filters(state, { source: SOURCES, order: { "": "Best first", reversed: "Worst first" } }), listing(state, "Nothing is found yet.")];
const doubts = (state) => [
  h("p.lead", null, "Here htvw disagrees with a label that you gave. Often you are the one who is right."),
  filters(state),
  listing(state, "No label looks wrong."),
];
const TABS = { answer: ["Answer", questions], finds: ["Finds", finds], cut: ["Cut", cut], doubts: ["Look wrong", doubts], measure: ["Measure", measure] };

function figures(concept) {
  const figure = (value, words, more) => h("div", null, h("b", null, value), h("span", null, words), more);
  const answers = figure(number(concept.answers), `${concept.answers === 1 ? "answer" : "answers"}, and ${plural(concept.given, "example")}`);
  if (!concept.learned) return [figure("–", concept.is_behind ? "counting" : "nothing is learned without an example"), answers];
  return [
    concept.is_behind ? figure(`≈${number(concept.found)}`, "found; counting") : figure(number(concept.found), "found"),
    concept.found ? figure(range(concept), concept.measurement ? "right, as measured" : concept.is_guess ? "right, at a guess" : "of them are right", rangeBar(concept)) : figure("–", "no photo is likely enough"),
    answers,
  ];
}

export function conceptView(state) {
  const [concept, tab] = [conceptOf(state), tabOf(state)];
  const other = state.run.concepts.find((each) => each !== concept);
  const actions = [
    button("Rename", on(openDialog, "rename", concept.name), "quiet"),
    state.run.reads_words && button("Describe", on(openDialog, "describe", concept.description ?? ""), "quiet"),
    other && button("Merge", on(openDialog, "merge", other.handle), "quiet"),
    button("Remove", on(openDialog, "remove"), "quiet"),
  ];
  const title = [h("h1", null, named(concept.name)), concept.description && h("p.description", null, "Looks for “", named(concept.description), "”")];
  const header = state.run.only_measures
    ? [h(".title", null, title), h("p.lead", null, `${plural(concept.found, "photo")} predicted. Your answers measure these labels, and change none.`)]
    : [h(".title", null, title, h(".actions", null, actions)), h(".figures", { "aria-live": "polite" }, figures(concept))];
  return [
    h("header.concept", null, header),
    concept.n_disputed > 0 && h("p.note", null, `Two people disagree on ${plural(concept.n_disputed, "photo")}. Until you answer, neither counts. `,
      tab !== "doubts" && link({ concept: concept.handle, tab: "doubts" }, null, "See them")),
    h("nav.tabs", null, tabsOf(state).map((name, place) =>
      link({ concept: concept.handle, tab: name }, { title: `Key ${place + 1}`, "aria-current": name === tab }, TABS[name][0]))),
    TABS[tab]?.[1](state),
  ];
}
