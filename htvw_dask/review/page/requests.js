// What the state lacks from the server. One request is under way at a time, so no reply can overtake an action.
import { answerOf, conceptOf, filter, focused, go, goalOf, isAsking, isMeasuring, moveCut, redirect, tabOf, tell } from "./state.js";

const PAGE = 12;
const DENSE_PAGE = 48;

const concept = ({ screen }) => screen.route.concept ?? null;

function confirm(state, sent, { refused, added }) {
  for (const { id, shows } of sent) {
    const dialog = state.dialog?.action === id && state.dialog;
    state.outbox = state.outbox.filter((action) => action.id !== id);
    if (id in refused) {
      state.undoable = state.undoable.filter((action) => action.id !== id);
      if (dialog) Object.assign(dialog, { action: null, error: refused[id] });
      else tell(state, `Not recorded: ${refused[id]}`, true);
    } else if (dialog) {
      state.dialog = null;
      if (id in added) go(state, { concept: added[id] });
    }
    const changesNoPhoto = !Object.keys(shows).length; // such as a cut, or the undoing of one
    if (tabOf(state) === "cut" && changesNoPhoto) moveCut(state, null);
    if (dialog?.kind === "restart") filter(state, { begun: false });
  }
}

/** Follow a concept that was merged or removed, and give an empty address a place. */
function follow(state, asked, now) {
  const { route } = state.screen;
  if (asked && route.concept === asked && now !== asked) redirect(state, now ? { ...route, concept: now } : { view: "groups" });
  else if (!route.concept && !route.view) redirect(state, state.run.concepts.length ? { concept: state.run.concepts[0].handle } : { view: "groups" });
}

/** Send the outbox, and hear how the run and the photos on the screen stand. */
function sync(state) {
  const [sent, asked] = [[...state.outbox], concept(state)];
  const paths = [...new Set([...state.screen.list.photos, ...sent.flatMap(({ body }) => body.photos ?? [])].map(({ path }) => path))];
  return {
    name: "sync",
    body: { actions: sent.map(({ id, body }) => ({ id, ...body })), concept: asked, paths },
    isRetried: true,
    receive({ run, marks, current, ...results }) {
      // A concept that is being learned again keeps its last figures.
      run.concepts = run.concepts.map((each) => ({ ...conceptOf(state, each.handle), ...each }));
      state.run = run;
      state.isStale = asked !== concept(state);
      for (const path of paths) state.marks.set(path, marks[path]);
      confirm(state, sent, results);
      follow(state, asked, current);
    },
  };
}

function query(state) {
  const { route, cut } = state.screen;
  const tab = tabOf(state);
  if (tab === "cut") return { view: cut === null ? "near" : "crossing", concept: route.concept, threshold: cut ?? 0 };
  if (["groups", "skipped"].includes(route.view)) return null;
  return { ...route, view: tab ? { finds: "finds", doubts: "doubtful" }[tab] : route.view };
}

/** Nothing is drawn for somebody who only looks at the tab. */
export const hasBegun = (state) => Boolean(state.screen.route.begun || conceptOf(state).measurement);

/** Photos that are answered out of order would count as passed over, so the figures wait for the gap to close. */
function hasGap(state) {
  const isOpen = state.screen.list.photos.map((photo) => answerOf(state, photo) === null);
  return isOpen.includes(true) && isOpen.lastIndexOf(false) > isOpen.indexOf(true);
}

function photos(state) {
  const { list, passed } = state.screen;
  const asks = isAsking(state);
  if (list.total !== null && list.photos.length >= Math.min(list.total, list.wanted)) return null;
  if (isMeasuring(state) && !hasBegun(state)) return null;
  const how = isMeasuring(state) ? { aim: goalOf(state)[0] === "precision" ? "precision" : "count" } : { passed };
  const body = asks ? { concept: concept(state), count: state.isDense ? DENSE_PAGE : PAGE, ...how } : query(state);
  return body && {
    name: isMeasuring(state) ? "sample" : asks ? "ask" : "photos",
    body: asks ? body : { ...body, listing: list.listing, offset: list.photos.length },
    receive({ photos: more, marks, ...rest }) {
      for (const { path } of more) state.marks.set(path, marks[path]);
      Object.assign(list, rest, { photos: [...list.photos, ...more] }, asks && more.length && { focus: 0 });
      state.isStale ||= asks;
    },
    fail: (error) => Object.assign(list, { total: list.photos.length, error }),
  };
}

/** For each call, what the screen needs of it now, if anything. `answers` makes it ask again after any action. */
const NEEDS = {
  photo: (state) => state.isEnlarged && { photo: focused(state), concept: concept(state), answers: state.run.answers },
  preview: (state) => tabOf(state) === "cut" && { concept: concept(state), threshold: state.screen.cut, answers: state.run.answers, found: conceptOf(state).found },
  measure(state) {
    const [goal, level] = goalOf(state);
    return isMeasuring(state) && !hasGap(state) && { concept: concept(state), goal, level, answers: state.run.answers, found: conceptOf(state).found };
  },
  values: ({ screen: { route } }) => route.column && { column: route.column },
  groups: ({ screen, run }) => screen.route.view === "groups" && { n_photos: run.n_photos },
  skipped: ({ screen, run }) => screen.route.view === "skipped" && { count: screen.route.count ?? 100, n_skipped: run.n_skipped },
  folders: ({ screen }) => "typed" in screen && { text: screen.typed },
  save: ({ dialog }) => dialog?.kind === "save" && { opened: dialog.opened },
};

/** The reply that the screen needs, once it is there. With `orLast`, an earlier one stands in meanwhile. */
export function replyOf(state, name, orLast = false) {
  const kept = state.data[name];
  return orLast || kept?.question === JSON.stringify(NEEDS[name](state)) ? kept?.reply : undefined;
}

function data(state) {
  const name = Object.keys(NEEDS).find((each) => NEEDS[each](state) && !replyOf(state, each));
  if (!name) return null;
  const body = NEEDS[name](state);
  const receive = (reply) => (state.data[name] = { question: JSON.stringify(body), reply });
  return { name, body, receive: (reply) => (receive(reply), (state.isStale ||= name === "save")), fail: (error) => receive({ error }) };
}

export function nextRequest(state) {
  if (state.outbox.length || state.isStale || (concept(state) && !conceptOf(state))) return sync(state);
  return photos(state) ?? data(state) ?? (state.run.concepts.some((each) => each.is_behind) ? sync(state) : null);
}
