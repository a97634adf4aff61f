// Ties the state to the browser: the document, the keyboard, the history, the tab's storage and the server.
import { patch } from "./dom.js";
import { page } from "./frame.js";
import { commandFor, ON_FOCUS } from "./keys.js";
import { nextRequest } from "./requests.js";
import { focused, go, set, tell } from "./state.js";
import { address, listeners, on, routeNow, state, update } from "./store.js";

const POLL_MS = 2000;
const one = (selector) => document.querySelector(selector);
const focusedTile = () => one(".tile[aria-current=true]");

let drawn = {};
let isDrawing = false;

function draw() {
  if (isDrawing) return; // moving the focus raises events of its own
  isDrawing = true;
  const { screen, toast, isEnlarged, dialog, run } = state;
  const now = { screen, list: screen.list, photo: focused(state), isCovered: isEnlarged || Boolean(dialog), toast };
  if (history.state && history.state !== screen.key) history.pushState(screen.key, "", address(screen.route));
  else if (!history.state || location.hash !== address(screen.route)) history.replaceState(screen.key, "", address(screen.route));
  if (run) document.title = `${run.name} · htvw review`;
  patch(document.body, page(state));
  for (const box of document.querySelectorAll("dialog:not([open])")) box.showModal();
  if (now.screen !== drawn.screen || (now.list !== drawn.list && !screen.scroll)) scrollTo(0, screen.scroll);
  if (!now.isCovered && (now.screen !== drawn.screen || now.photo !== drawn.photo || drawn.isCovered)) {
    const isTyping = now.screen === drawn.screen && document.activeElement.matches("input, select");
    if (!isTyping) (focusedTile() ?? one("main"))?.focus({ preventScroll: true });
    if (now.screen === drawn.screen) focusedTile()?.scrollIntoView({ block: "nearest" });
  }
  if (toast && toast !== drawn.toast)
    setTimeout(() => state.toast === toast && update(set, { toast: null }), toast.isError ? 12000 : 5000);
  drawn = now;
  isDrawing = false;
}

function isInSight(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > one("#top").offsetHeight && top < innerHeight;
}

addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (target.matches("input, select") || (target.matches("a, button") && [" ", "Enter"].includes(key))) return;
  const [grid, tile] = [one(".grid"), focusedTile()];
  const command = commandFor(state, event, grid ? getComputedStyle(grid).gridTemplateColumns.split(" ").length : 1);
  const isOnTile = tile && ON_FOCUS.includes(key.toLowerCase()) && !state.isEnlarged && !state.screen.list.ticked.size;
  if (key === "/" && one("#search")) one("#search").focus();
  else if (!command) return;
  else if (isOnTile && !isInSight(tile)) tile.scrollIntoView({ block: "center" });
  else update(command);
  event.preventDefault();
});

addEventListener("click", (event) => {
  // The second half of a double click would act again, or on whatever the first half uncovered.
  if (event.detail > 1 && !event.target.closest("input, pre, [data-repeats]")) {
    event.preventDefault();
    event.stopPropagation();
  }
  // The keys stay with the photos after a button was clicked.
  if (event.detail && event.target.closest("button:not(form *), a")) document.activeElement.blur();
}, { capture: true });

history.scrollRestoration = "manual";
addEventListener("popstate", () => update(go, routeNow(), history.state ?? undefined));
addEventListener("scroll", () => (state.screen.scroll = scrollY));
addEventListener("focus", on(set, { isStale: true }));

class Refusal extends Error {}

async function call(name, body, keepalive = false) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body), keepalive };
  const response = await fetch(`api/${name}`, options);
  const reply = await response.json().catch(() => ({ error: `the server failed (${response.status})` }));
  if (response.ok) return reply;
  throw new ([400, 500].includes(response.status) ? Refusal : Error)(reply.error);
}

/** Wait for a change of the state, or at most so long. */
const pause = (ms) => new Promise((resolve) => {
  const wake = () => (listeners.delete(wake), clearTimeout(timer), resolve());
  const timer = setTimeout(() => ((state.isStale ||= !document.hidden), wake()), ms);
  listeners.add(wake);
});

async function serve(request) {
  try {
    const reply = await call(request.name, request.body);
    update(() => (request.receive(reply), (state.trouble = "")));
  } catch (error) {
    if (error instanceof Refusal && request.fail) return update(() => (request.fail(error.message), tell(state, error.message, true)));
    const hasStopped = error instanceof TypeError;
    update(set, { trouble: hasStopped ? "htvw review does not answer. Start it again, and open the address that it prints." : error.message });
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

/** The outbox and the undo list outlast a reload. A new tab can undo what was done before it was opened. */
async function restore() {
  const opening = { name: "opening", body: {}, receive: (reply) => (opening.reply = reply) };
  while (!opening.reply) await serve(opening);
  const { id, undoable } = opening.reply;
  set(state, JSON.parse(sessionStorage.getItem(id)) ?? { undoable });
  listeners.add(() => {
    const { outbox, isDense } = state;
    sessionStorage.setItem(id, JSON.stringify({ outbox, isDense, undoable: state.undoable.map((action) => ({ ...action, place: undefined })) }));
  });
}

// The server knows an action that it gets twice.
addEventListener("pagehide", () => state.outbox.length && call("sync", { actions: nextRequest(state).body.actions }, true));
listeners.add(draw);
draw();
await restore();
for (;;) {
  const request = nextRequest(state);
  await (request ? serve(request) : pause(POLL_MS));
}
