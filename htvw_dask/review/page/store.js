// What the page knows of the run, and every call to the server.
import { one, toast } from "./dom.js";

export const store = { run: null, listeners: new Set() };
const undoable = JSON.parse(sessionStorage.getItem(location.pathname) ?? "[]");
let queue = Promise.resolve();

/** A concept is sent as its handle, which still means the same one after another tab has renamed it. */
const withHandles = (key, value) => (["concept", "into"].includes(key) && conceptNamed(value)?.handle) || value;

/** Calls go one after another, so that quick keys reach the server in the order in which they were pressed. */
export function call(name, body = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body, withHandles) };
  const result = queue.then(async () => {
    const response = await fetch(`api/${name}`, options).catch(() => {
      throw new Error("htvw review has stopped, so that was not recorded. All earlier answers are safe. Start it again.");
    });
    const content = await response.json().catch(() => ({ error: `the server failed (${response.status})` }));
    if (!response.ok) throw new Error(content.error);
    return content;
  });
  queue = result.catch(() => {});
  return result;
}

function announce() {
  sessionStorage.setItem(location.pathname, JSON.stringify(undoable.slice(-200)));
  for (const listener of store.listeners) listener();
}

/** The concept on the page is renamed or gone, so nothing that still has its old name may be answered. */
function leaveFor(target) {
  for (const box of document.querySelectorAll("dialog")) box.close();
  one("#main").replaceChildren();
  location.replace(link(target));
}

let catchingUp;
/** Learn `concept` now. The others follow a few at a time, while the person is not answering. */
export async function refresh(concept = null, catchUp = false) {
  const run = await call("state", { concept, catch_up: catchUp });
  const shown = conceptNamed(route().concept);
  const now = run.concepts.find(({ handle }) => handle === shown?.handle);
  store.run = run;
  if (shown && now?.name !== shown.name) leaveFor(now ? { ...route(), concept: now.name } : { view: "groups" });
  announce();
  clearTimeout(catchingUp);
  if (store.run.concepts.some((each) => each.pending || each.is_estimate)) catchingUp = setTimeout(refresh, 30, route().concept, true);
}

/** Resolves when every call so far has been answered. */
export const settled = () => queue;

export const conceptNamed = (name) => store.run?.concepts.find((concept) => concept.name === name);
export const canUndo = () => undoable.length > 0;

/** Make a change that can be undone. It is on disk when this resolves. `page` is where undoing returns to. */
export async function change(name, body, description, page = null) {
  clearTimeout(catchingUp);
  const { action } = await call(name, body);
  undoable.push({ action, description, page, route: location.hash });
  store.run.unsaved = true;
  announce();
}

export async function undo() {
  await queue;
  const last = undoable.at(-1);
  if (!last) return null;
  await call("undo", { action: last.action });
  undoable.pop();
  toast(`Undone: ${last.description}`);
  return last;
}

// JSON, since a name may hold anything, even half a character.
export const link = (route) => `#${encodeURIComponent(JSON.stringify(route))}`;
export const go = (route) => (location.hash = link(route));
export function route() {
  try {
    return JSON.parse(decodeURIComponent(location.hash.slice(1))) ?? {};
  } catch {
    return {};
  }
}
