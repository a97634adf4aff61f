// The review page's state, without a browser or a server.
import assert from "node:assert/strict";
import { test } from "node:test";

import { edit, submit } from "../../htvw_dask/review/page/actions.js";
import { commandFor } from "../../htvw_dask/review/page/keys.js";
import { nextRequest } from "../../htvw_dask/review/page/requests.js";
import { answerOf, filter, focus, go, newState, toggleTick } from "../../htvw_dask/review/page/state.js";

const photo = (number) => ({ path: `${number}.jpg`, digest: `d${number}` });
const concepts = ["cat", "red tractor"].map((name) => ({ name, handle: `#${name}`, learned: true }));

function showing(route = { concept: "#cat" }) {
  const state = Object.assign(newState(route), { run: { concepts }, isStale: false });
  Object.assign(state.screen.list, { photos: Array.from({ length: 20 }, (_, number) => photo(number)), total: 20 });
  return state;
}
const press = (state, keys, modifiers = {}) => [...keys].forEach((key) => commandFor(state, { key, ...modifiers }, 4)?.(state));
const sent = ({ outbox }) => outbox.map(({ body }) => (body.do === "undo" ? "undo" : `${body.photos.map(({ path }) => path)} ${body.values}`));

test("an answer after Undo goes to the photo whose answer was undone", () => {
  const state = showing({ concept: "#cat", tab: "finds", folder: "old" });
  focus(state, 14);
  press(state, "nuy");
  assert.deepEqual(sent(state), ["14.jpg #cat,false", "undo", "14.jpg #cat,true"]);
  assert.equal(state.screen.route.folder, "old");
});

test("without a focus, or with Ctrl, a key answers nothing", () => {
  const state = showing({ concept: "#cat", tab: "finds" });
  press(state, "0yn");
  focus(state, 0);
  press(state, "y", { ctrlKey: true });
  assert.deepEqual(sent(state), []);
});

test("answers on their way stay on the screen, and the rest leaves them alone", () => {
  const state = showing();
  focus(state, 0);
  press(state, "n");
  const early = nextRequest(state);
  press(state, "nnnynu");
  early.receive({ run: { concepts }, marks: { "0.jpg": { "#cat": "no" } }, current: "#cat", refused: {}, added: {} });
  press(state, "r");
  assert.deepEqual(state.screen.list.photos.map((each) => answerOf(state, each)), Array.from({ length: 20 }, (_, at) => at === 4));
});

test("an answer that the server refuses leaves the screen, and the page says why", () => {
  const state = showing();
  focus(state, 0);
  press(state, "y");
  const refused = { [state.outbox[0].id]: "it has left the run" };
  nextRequest(state).receive({ run: { concepts }, marks: {}, current: "#cat", refused, added: {} });
  assert.equal(answerOf(state, photo(0)), null);
  assert.match(state.toast.text, /left the run/);
  assert.deepEqual(state.undoable, []);
});

test("Back closes the lightbox, and finds the filter and the ticks as they were", () => {
  const state = showing({ concept: "#cat", tab: "finds" });
  const { list, key } = state.screen;
  filter(state, { folder: "old" });
  state.screen.list = list;
  toggleTick(state, 3);
  go(state, { concept: "#red tractor" });
  state.isEnlarged = true;
  go(state, {}, key);
  assert.deepEqual([state.isEnlarged, state.screen.route.folder, [...state.screen.list.ticked]], [false, "old", [photo(3)]]);
});

test("part of a name chooses the concept that it matches, once", () => {
  const state = showing({ concept: "#cat", tab: "finds" });
  focus(state, 2);
  press(state, "l");
  edit(state, { text: "trac" });
  submit(state);
  submit(state);
  assert.deepEqual(sent(state), ["2.jpg #cat,false,#red tractor,true"]);
});

test("the next page asks for other photos, and no key lands before they are there", () => {
  const state = showing();
  focus(state, 0);
  press(state, ["Enter", "y"]);
  assert.deepEqual(sent(state), []);
  assert.equal(nextRequest(state).body.passed.length, 20);
});
