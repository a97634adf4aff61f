// Numbers and names as the page says them.

export const number = (count) => count.toLocaleString("en");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const fileName = (path) => path.split(/[\\/]/).pop();

/** A range is rounded outwards, so that it claims no more than is known. */
export function range({ low, high }) {
  const [from, to] = [Math.floor(100 * low + 1e-9), Math.ceil(100 * high - 1e-9)];
  return from === to ? `${to}%` : `${from}–${to}%`;
}
