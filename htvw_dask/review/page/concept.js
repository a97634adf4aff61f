// One concept: how it stands, and its four tabs.
import { cut } from "./cut.js";
import { button, el, fill, form, named, number, plural, range, rangeBar } from "./dom.js";
import { filtered } from "./listing.js";
import { questions } from "./questions.js";
import { change, conceptNamed, go, link, refresh, store } from "./store.js";

const SOURCES = { "": "Given, answered and predicted", predicted: "Predicted", answered: "Answered Yes", given: "Given", refused: "Answered No" };
const finds = ({ concept }) =>
  filtered({ view: "finds", concept }, "Nothing is found yet.", { source: SOURCES, order: { "": "Best first", reversed: "Worst first" } });
const doubts = ({ concept }) => [
  el("p.lead", null, "Here htvw disagrees with a label that you gave. Often you are the one who is right."),
  ...filtered({ view: "doubtful", concept }, "No label looks wrong."),
];
const TABS = { answer: ["Answer", questions], finds: ["Finds", finds], cut: ["Cut", cut], doubts: ["Look wrong", doubts] };

/** Add a concept, which may start from a `description`, or with `concept` rename it. */
export function nameConcept(concept = null, description = null) {
  const input = el("input", { required: true, maxLength: 200, value: concept ?? description ?? "", placeholder: "Such as beach, or red tractor", "aria-label": "Name" });
  form(concept ? "Rename the concept" : "A new concept", input, concept ? "Rename" : "Add", async () => {
    const before = store.run.concepts.map(({ name }) => name);
    await change("rename", { concept, to: input.value, description: concept || !store.run.reads_words ? null : description ?? input.value }, concept ? "renaming" : "a new concept");
    await refresh();
    go({ concept: store.run.concepts.find(({ name }) => !before.includes(name))?.name ?? concept });
  });
  input.select();
}

function remove(concept) {
  form(["Remove ", named(concept), "?"], el("p", null, "No photo will have this label. Adding it again brings it back, with its answers."), "Remove", async () => {
    await change("rename", { concept, to: null }, "removing a concept");
    await refresh();
  });
}

function merge(concept) {
  const others = store.run.concepts.filter(({ name }) => name !== concept);
  const select = el("select", { "aria-label": "Concept" }, others.map(({ name }) => el("option", { value: name }, name)));
  const words = el("p", null, "Use this where two names mean one thing. Its examples and answers go to:");
  form(["Merge ", named(concept)], [words, select], "Merge", async () => {
    const into = select.value;
    await change("merge", { concept, into }, "merging two concepts");
    go({ concept: into });
  });
}

function figures(concept) {
  const figure = (value, words, ...more) => el("div", null, el("b", null, value), el("span", null, words), more);
  const answers = figure(number(concept.given + concept.answers), `${plural(concept.given, "example")}, ${plural(concept.answers, "answer")}`);
  if (!concept.learned) return [figure("–", "nothing is learned without an example"), answers];
  return [
    concept.is_estimate ? figure(`≈${number(concept.found)}`, "found; still counting") : figure(number(concept.found), "found"),
    concept.found ? figure(range(concept), "of them are right", rangeBar(concept)) : figure("–", "no photo is likely enough"),
    answers,
  ];
}

export function conceptView(route, earlier) {
  const { concept } = route;
  const offered = Object.keys(TABS).filter((name) => name !== "cut" || (store.run.has_cuts && conceptNamed(concept).learned));
  const tab = offered.includes(route.tab) ? route.tab : "answer";
  const shown = el(".figures", { "aria-live": "polite" });
  const update = () => {
    const now = conceptNamed(concept);
    if (!shown.isConnected && shown.firstChild) store.listeners.delete(update);
    else if (now && !now.pending) fill(shown, figures(now));
  };
  store.listeners.add(update);
  update();
  const tabs = offered.map((name, at) =>
    el("a", { href: link({ concept, tab: name }), title: `Key ${at + 1}`, "aria-current": name === tab }, TABS[name][0]));
  const actions = [
    button("Rename", () => nameConcept(concept), "quiet"),
    store.run.concepts.length > 1 && button("Merge", () => merge(concept), "quiet"),
    button("Remove", () => remove(concept), "quiet"),
  ];
  return [
    el("header.concept", null, el(".title", null, el("h1", null, named(concept)), el(".actions", null, actions)), shown),
    el("nav.tabs", null, tabs),
    ...TABS[tab][1](route, earlier),
  ];
}
