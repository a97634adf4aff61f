// What each key does, in each place.
import { goOn, noConcept, openDialog, openLabelling, restAreNo, say, undo } from "./actions.js";
import { enlarge, isAsking, moreLike, moveFocus, newId, openTab, set, stepConcept, tickAll, toggleDensity, toggleTick } from "./state.js";

export const KEYS = [
  ["← ↑ → ↓", "Move between photos"], ["Y N", "Answer Yes or No"], ["Backspace", "Take an answer back"],
  ["R", "The rest are No"], ["Enter", "Ask the next page"], ["D", "Small photos, or large ones"], ["Space", "Enlarge"], ["H", "The enlarged photo's heat map"],
  ["X A Esc", "Tick one, all or none"], ["L", "Give the ticked a concept"], ["0", "No for all your concepts"], ["M", "More like these"],
  ["1 2 3 4 5", "A concept's tabs"], ["J K", "The next or the last concept"], ["/", "Search by words"], ["U", "Undo"], ["S", "Save now"],
];
/** These change the photo that has the focus. */
export const ON_FOCUS = ["y", "n", "backspace", "0", "l", "x"];

export const openResults = (state) => openDialog(state, "save", "", { opened: newId() });

/** Return the change that a key stands for, if any. The grid has so many `columns`. */
export function commandFor(state, { key, ctrlKey, metaKey, altKey, shiftKey, repeat }, columns) {
  const name = key.toLowerCase();
  if (!state.run || state.dialog || altKey || (repeat && !name.startsWith("arrow"))) return undefined;
  if (state.run.only_measures && ["m", "l", "s", "0"].includes(name)) return undefined;
  if (ctrlKey || metaKey) return shiftKey ? undefined : { z: undo, s: openResults }[name];
  const everywhere = {
    arrowleft: () => moveFocus(state, -1),
    arrowright: () => moveFocus(state, 1),
    y: () => say(state, true),
    n: () => say(state, false),
    backspace: () => say(state, null),
    m: moreLike,
    u: undo,
    "?": () => openDialog(state, "keys"),
  };
  if (state.isEnlarged)
    return { ...everywhere, " ": () => set(state, { isEnlarged: false }), l: openLabelling, h: () => set(state, { isHeatShown: !state.isHeatShown }) }[name];
  const asking = { r: restAreNo, enter: goOn };
  const ticking = {
    x: () => toggleTick(state, state.screen.list.focus, shiftKey),
    a: () => tickAll(state, true),
    escape: () => tickAll(state, false),
    l: openLabelling,
    0: noConcept,
  };
  return {
    ...everywhere,
    ...(isAsking(state) ? asking : ticking),
    ...Object.fromEntries([0, 1, 2, 3, 4].map((place) => [place + 1, () => openTab(state, place)])),
    arrowup: () => moveFocus(state, -columns),
    arrowdown: () => moveFocus(state, columns),
    " ": () => enlarge(state),
    d: toggleDensity,
    j: () => stepConcept(state, 1),
    k: () => stepConcept(state, -1),
    s: openResults,
  }[name];
}
