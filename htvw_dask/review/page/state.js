// All that the page knows, and how a person moves through it. Nothing here touches the document or the server.
//
// A concept is known by its handle, which outlasts renaming. A screen is one entry of the browser's history.

const KEPT_SCREENS = 30;
export const LOOKAHEAD = 24;

export const newId = () => crypto.getRandomValues(new BigUint64Array(2)).reduce((id, part) => id + part.toString(36), "");

/** The photos on a screen. `wanted` of them should be loaded, and `total` is null until the first ones are. */
export const newList = () =>
  ({ id: newId(), photos: [], total: null, wanted: 1, listing: "", divider: null, focus: null, ticked: new Set(), anchor: null });
const newScreen = (route, key) => ({ key, route, list: newList(), scroll: 0, passed: [], cut: null });

export const newState = (route, key = newId()) => ({
  run: null, // the server's summary
  marks: new Map(), // by path, then by handle: what the server last said of a photo's labels
  outbox: [], // the actions that the server has not confirmed, in order
  undoable: [],
  data: {}, // by call: the server's last reply, with the question that it answers
  screen: newScreen(route, key),
  screens: new Map(), // those that Back and Forward lead to
  isEnlarged: false,
  drawn: null, // a photo's digest, and the box that is being marked in it
  isHeatShown: false,
  isDense: false,
  isMenuOpen: false,
  conceptFilter: "",
  dialog: null,
  toast: null,
  trouble: "", // why the server cannot be reached
  isStale: true, // it is time to ask how the run stands
});

export const conceptOf = (state, handle = state.screen.route.concept) => state.run?.concepts.find((each) => each.handle === handle);
export const focused = ({ screen: { list } }) => list.photos[list.focus];

export function tabsOf(state) {
  const concept = conceptOf(state);
  if (state.run?.only_measures) return ["measure"];
  return concept ? ["answer", "finds", ...(state.run.has_cuts && concept.learned ? ["cut"] : []), "doubts", "measure"] : [];
}
export const tabOf = ({ screen: { route }, run }) => route.concept && (route.tab ?? (run?.only_measures ? "measure" : "answer"));
export const isMeasuring = (state) => tabOf(state) === "measure";
export const isAsking = (state) => tabOf(state) === "answer" || isMeasuring(state);
/** What a person measures for: a width of the count's range, a precision or a recall, and its level. */
export const goalOf = ({ screen: { route } }) => (route.goal ?? "width 0.5").split(" ");

/** A photo's marks by concept, with the actions that are still on their way laid over them. */
export function marksOf(state, photo) {
  const marks = { ...state.marks.get(photo.path) };
  for (const { shows } of state.outbox) Object.assign(marks, shows[photo.digest]);
  return isMeasuring(state) ? Object.fromEntries(Object.entries(marks).filter(([, mark]) => mark !== "found")) : marks;
}
export const answerOf = (state, photo, handle = state.screen.route.concept) => ({ yes: true, no: false })[marksOf(state, photo)[handle]] ?? null;
export const isPending = (state, photo) => state.outbox.some(({ shows }) => photo.digest in shows);
export const unanswered = (state) => state.screen.list.photos.filter((photo) => answerOf(state, photo) === null);

/** The photos that a key or a button is about: the enlarged one, the ticked ones, or the one with the focus. */
export function chosen(state) {
  const { photos, ticked } = state.screen.list;
  return ticked.size && !state.isEnlarged ? photos.filter((photo) => ticked.has(photo)) : [focused(state)].filter(Boolean);
}

export const set = (state, changes) => Object.assign(state, changes);
export const tell = (state, text, isError = false) => (state.toast = { text, isError });

/** Show a new screen, or with its `key` an earlier one as it was left. */
export function go(state, route, key = newId()) {
  state.screens.set(state.screen.key, state.screen);
  const screen = state.screens.get(key) ?? newScreen(route, key);
  state.screens.delete(key);
  if (state.screens.size > KEPT_SCREENS) state.screens.delete(state.screens.keys().next().value);
  set(state, { screen, isEnlarged: false, isMenuOpen: false, dialog: null, isStale: true });
}

/** Show something else in this screen's place. */
export function redirect(state, route) {
  set(state, { screen: newScreen(route, state.screen.key), isEnlarged: false, isStale: true });
}

export function filter({ screen }, changes) {
  Object.assign(screen, { route: { ...screen.route, ...changes }, list: newList() });
}

export function moveCut({ screen }, cut) {
  Object.assign(screen, { cut, list: newList() });
}

export function stepConcept(state, by) {
  const next = state.run.concepts[state.run.concepts.indexOf(conceptOf(state)) + by];
  if (next) go(state, { concept: next.handle, tab: state.screen.route.tab });
}

export function openTab(state, place) {
  const tab = tabsOf(state)[place];
  if (tab) go(state, { concept: state.screen.route.concept, tab });
}

export function focus({ screen: { list } }, place) {
  if (!list.photos[place]) return;
  list.focus = place;
  list.wanted = Math.max(list.wanted, place + LOOKAHEAD);
}

export function moveFocus(state, by) {
  const place = state.screen.list.focus;
  focus(state, place === null ? 0 : place + by);
}

export function loadMore({ screen: { list } }) {
  list.wanted = Math.max(list.wanted, list.photos.length + 1);
}

export function enlarge(state, place = state.screen.list.focus) {
  focus(state, place);
  state.isEnlarged = Boolean(focused(state));
}

export function toggleTick(state, place, isRange = false) {
  const { list } = state.screen;
  if (!list.photos[place]) return;
  const [from, to] = [isRange ? (list.anchor ?? place) : place, place].sort((a, b) => a - b);
  const change = list.ticked.has(list.photos[place]) ? "delete" : "add";
  for (const photo of list.photos.slice(from, to + 1)) list.ticked[change](photo);
  list.anchor = place;
  focus(state, place);
}

export function tickAll({ screen: { list } }, isTicked) {
  list.ticked = new Set(isTicked ? list.photos : []);
}

/** The box that was marked in the enlarged photo, if any. */
export const boxOf = (state) => (state.isEnlarged && state.drawn?.digest === focused(state).digest ? state.drawn.box : undefined);

export function moreLike(state) {
  const like = chosen(state).slice(0, 20).map(({ path }) => path);
  if (like.length) go(state, { view: "like", like, box: boxOf(state) });
}

/** Ask the next page. The old one goes at once, so that no key can land on a photo that has not been seen. */
export function nextPage(state) {
  const { screen } = state;
  if (screen.list.total === null) return;
  screen.passed = [...screen.passed, ...unanswered(state).map(({ digest }) => digest)];
  Object.assign(screen, { list: newList(), scroll: 0 });
  state.isEnlarged = false;
}

export function askPassed({ screen }) {
  Object.assign(screen, { list: newList(), passed: [] });
}

export function toggleDensity(state) {
  state.isDense = !state.isDense;
  if (isAsking(state)) state.screen.list = newList();
}
