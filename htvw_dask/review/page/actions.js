// What a person changes in the run. Each action names its photos and its concept when it is made, and waits
// in the outbox until the server has it on disk. Until then it `shows` its marks, by digest and handle.
import { answerOf, boxOf, chosen, conceptOf, focus, isAsking, isMeasuring, marksOf, moveFocus, newId, nextPage, tell, unanswered } from "./state.js";
import { plural } from "./words.js";

const KEPT_ACTIONS = 200;

/** `undoing` has the marks to show if it is undone, and where it was made. */
function send(state, body, description, shows = {}, undoing = {}) {
  const id = newId();
  state.outbox.push({ id, body, shows });
  state.undoable = [...state.undoable.slice(-KEPT_ACTIONS), { id, description, shows: {}, ...undoing }];
  if (state.dialog) state.dialog.action = id;
}

/** Answer for some photos. `values` pairs a handle, or a new concept's name, with true, false or null. */
function answer(state, photos, values, description, more = {}) {
  if (!photos.length || !values.length) return;
  const box = boxOf(state);
  state.drawn = null;
  const marks = (markOf) =>
    Object.fromEntries(photos.map((photo) => [photo.digest, Object.fromEntries(values.map((pair) => [pair[0], markOf(photo, ...pair)]))]));
  const body = {
    do: "answer",
    photos: photos.map(({ path, digest, origin }) => ({ path, digest, origin, box })),
    values,
    ...more,
  };
  const { screen } = state;
  const undoing = {
    shows: marks((photo, handle) => marksOf(state, photo)[handle] ?? null),
    place: { screen, list: screen.list, focus: screen.list.photos.indexOf(photos[0]) },
  };
  const shows = marks((_photo, _handle, value) => (value === null ? null : value ? "yes" : "no"));
  send(state, body, `${description}, ${plural(photos.length, "photo")}`, shows, undoing);
  for (const photo of photos) screen.list.ticked.delete(photo);
}

function answerFor(state, photos, handle, value, more = {}) {
  const word = value === null ? "Taking back an answer" : value ? "Yes" : "No";
  const concept = conceptOf(state, handle);
  if (concept) answer(state, photos, [[handle, value]], `${word} for ${concept.name}`, more);
}

/** Answer for the chosen photos, by key or from the bar. After a single Yes or No the focus moves on. */
export function say(state, value) {
  const movesOn = value !== null && (state.isEnlarged || !state.screen.list.ticked.size);
  const photos = chosen(state);
  answerFor(state, photos, state.screen.route.concept, value);
  if (movesOn && photos.length && conceptOf(state)) moveFocus(state, 1);
}

/** A button's answer. Pressing it again takes the answer back. */
export function press(state, photo, handle, value) {
  answerFor(state, [photo], handle, answerOf(state, photo, handle) === value && !boxOf(state) ? null : value);
}

/** Another tab may have answered some of them meanwhile, so the server changes only those that are open. */
export function restAreNo(state) {
  answerFor(state, unanswered(state), state.screen.route.concept, false, { only_open: true });
  if (state.isDense) nextPage(state);
}

/** A sampled photo that is passed over stays in the sample, as one that could not be judged. */
export function goOn(state) {
  const left = unanswered(state);
  if (isMeasuring(state) && left.length) {
    answer(state, left, [[state.screen.route.concept, null]], "Passing over", { only_open: true });
    tell(state, `${plural(left.length, "photo")} that you could not tell will widen the ranges. U undoes it.`);
  }
  nextPage(state);
}

export function noConcept(state) {
  const [photos, { concepts }] = [chosen(state), state.run];
  if (!photos.length || !concepts.length) return;
  answer(state, photos, concepts.map(({ handle }) => [handle, false]), "No for every concept");
  tell(state, `No for your ${plural(concepts.length, "concept")}. One that you add later can still find ${photos.length > 1 ? "them" : "it"}.`);
}

export function setCut(state, threshold) {
  send(state, { do: "cut", concept: state.screen.route.concept, threshold }, `Moving the cut of ${conceptOf(state).name}`);
}

export function undo(state) {
  const last = state.undoable.pop();
  if (!last) return;
  state.outbox.push({ id: newId(), body: { do: "undo", action: last.id }, shows: last.shows });
  tell(state, `Undone: ${last.description}`);
  if (last.place?.screen !== state.screen) return;
  if (isAsking(state)) state.screen.list = last.place.list;
  if (state.screen.list === last.place.list) focus(state, last.place.focus);
}

/** A dialog keeps the concept and the photos that it was opened for, and closes when its action is on disk. */
export function openDialog(state, kind, text = "", more = {}) {
  state.dialog = { kind, text, concept: conceptOf(state), choice: 0, action: null, error: "", ...more };
}

export function openLabelling(state) {
  const photos = chosen(state);
  if (photos.length) openDialog(state, "label", "", { photos });
}

export function edit({ dialog }, changes) {
  if (!dialog.action) Object.assign(dialog, { choice: 0, error: "", ...changes });
}

/** The concepts whose names hold the typed text, the closest first, and then a new one of that name. */
export function labelChoices({ run, dialog }) {
  const typed = dialog.text.trim().toLowerCase();
  const rank = ({ name }) => (name.toLowerCase() === typed ? -1 : name.toLowerCase().indexOf(typed));
  const matching = run.concepts.filter(({ name }) => name.toLowerCase().includes(typed)).sort((a, b) => rank(a) - rank(b));
  const isNew = typed && !(matching.length && rank(matching[0]) < 0);
  const others = matching.filter((concept) => concept.handle !== dialog.concept?.handle || rank(concept) < 0);
  return [...others, ...(isNew ? [{ name: dialog.text.trim() }] : [])];
}

const SUBMIT = {
  label(state, { photos, concept, choice }) {
    const target = labelChoices(state)[choice];
    if (!target) return;
    const leaving = concept && concept.handle !== target.handle ? [[concept.handle, false]] : [];
    answer(state, photos, [...leaving, [target.handle ?? target.name, true]], `Labelling as ${target.name}`);
  },
  add: (state, { text, description = text }) =>
    send(state, { do: "add", name: text, description: state.run.reads_words ? description : null }, `Adding ${text}`),
  rename: (state, { concept, text }) => send(state, { do: "rename", concept: concept.handle, name: text }, `Renaming ${concept.name}`),
  describe: (state, { concept, text }) =>
    send(state, { do: "describe", concept: concept.handle, description: text.trim() || null }, `Describing ${concept.name}`),
  merge: (state, { concept, text }) => send(state, { do: "merge", concept: concept.handle, into: text }, `Merging ${concept.name}`),
  restart: (state, { concept }) => send(state, { do: "restart", concept: concept.handle }, `Giving up the sample of ${concept.name}`),
  remove: (state, { concept }) => send(state, { do: "remove", concept: concept.handle }, `Removing ${concept.name}`),
};

export function submit(state, changes = {}) {
  if (!state.dialog || state.dialog.action) return;
  Object.assign(state.dialog, changes);
  if (state.dialog.kind in SUBMIT) SUBMIT[state.dialog.kind](state, state.dialog);
  else state.dialog = null;
}
