// The one state, and the one way to change it.
import { newState } from "./state.js";

// An address holds JSON, since a path may hold anything, even half a character.
export const address = (route) => `#${encodeURIComponent(JSON.stringify(route))}`;
export function routeNow() {
  try {
    return { ...JSON.parse(decodeURIComponent(location.hash.slice(1))) };
  } catch {
    return {};
  }
}

export const state = newState(routeNow(), history.state ?? undefined);
export const listeners = new Set();

export function update(change, ...values) {
  change(state, ...values);
  for (const listener of listeners) listener();
}

/** Make a handler for an event. */
export const on = (change, ...values) => () => update(change, ...values);
