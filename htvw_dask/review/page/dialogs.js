// The small forms. One stays open until its action is on disk, so that nothing has to be typed again.
import { edit, labelChoices, submit } from "./actions.js";
import { h } from "./dom.js";
import { KEYS } from "./keys.js";
import { button, key, modal, named } from "./parts.js";
import { replyOf } from "./requests.js";
import { set } from "./state.js";
import { on, update } from "./store.js";
import { plural } from "./words.js";

const oninput = ({ target }) => update(edit, { text: target.value });
const field = ({ text }, label, placeholder, properties = {}) =>
  h("input", { required: true, maxLength: 200, value: text, oninput, placeholder, "aria-label": label, mounted: (input) => input.select(), ...properties });
const nameField = (dialog) => field(dialog, "Name", "Such as beach, or red tractor");

function label(state, dialog) {
  const choices = labelChoices(state);
  function onkeydown(event) {
    const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!by || !choices[dialog.choice + by]) return;
    event.preventDefault();
    update(edit, { choice: dialog.choice + by });
  }
  const offer = ({ name, handle }, choice) =>
    button(handle ? named(name) : ["New concept: ", named(name)], on(submit, { choice }), "", { "aria-current": choice === dialog.choice });
  return [
    `${dialog.concept ? "Move" : "Label"} ${plural(dialog.photos.length, "photo")}`,
    [field(dialog, "Concept", "A concept, old or new", { onkeydown, required: false }), h(".choices", null, choices.map(offer))],
    "Label",
  ];
}

function merge({ run }, { concept, text }) {
  const others = run.concepts.filter(({ handle }) => handle !== concept.handle).map(({ name, handle }) => h("option", { value: handle }, name));
  const words = h("p", null, "Use this where two names mean one thing. Its examples and answers go to:");
  return [["Merge ", named(concept.name)], [words, h("select", { "aria-label": "Concept", value: text, onchange: oninput }, others)], "Merge"];
}

function save(state) {
  const saved = replyOf(state, "save");
  if (!saved || saved.error) return ["Results", h("p", null, saved?.error ?? "Writing the tables, the model and the report…")];
  return ["Saved", [
    h("p", null, `${plural(saved.n_photos, "photo")} and ${plural(saved.n_concepts, "concept")} are in `, h("code", null, named(saved.folder)), "."),
    h("p.faint", null, h("code", null, "annotations.csv"), " has every photo's labels, and ", h("code", null, "report.html"), " is the summary to send on."),
    saved.commands.map(([purpose, command]) => [h("p", null, purpose), h("pre", null, command)]),
  ]];
}

/** Each gives a title, a body and, if it has an action, that button's label. */
const DIALOGS = {
  label,
  merge,
  save,
  add: (_, dialog) => ["A new concept", nameField(dialog), "Add"],
  rename: (_, dialog) => ["Rename the concept", nameField(dialog), "Rename"],
  describe: (_, dialog) => [
    ["What shows ", named(dialog.concept.name), "?"],
    [field(dialog, "Description", "Such as a red tractor in a field", { required: false }), h("p.faint", null, "Without words it is learned from your examples and its name.")],
    "Describe",
  ],
  remove: (_, { concept }) =>
    [["Remove ", named(concept.name), "?"], h("p", null, "No photo will have this label. Adding it again brings it back, with its answers."), "Remove"],
  restart: (_, { concept }) =>
    [["Measure ", named(concept.name), " anew?"], h("p", null, "The sample's answers stay, and will teach. So they can measure no longer, and the ranges start from nothing."), "Start again"],
  keys: () => ["Keys", h("table.keys", null, h("tbody", null, KEYS.map(([names, does]) => h("tr", null, h("td", null, names.split(" ").map(key)), h("td", null, does)))))],
};

export function dialog(state, toast) {
  const [title, body, action] = DIALOGS[state.dialog.kind](state, state.dialog);
  const close = on(set, { dialog: null });
  const onsubmit = (event) => (event.preventDefault(), update(submit));
  const buttons = [action && button("Cancel", close), h("button.primary", { "aria-busy": Boolean(state.dialog.action) }, action ?? "Close")];
  const error = state.dialog.error && h("p.error", { role: "alert" }, state.dialog.error);
  return modal("box", close, h("form", { onsubmit }, h("h2", null, title), body, error, h(".buttons", null, buttons)), toast);
}
