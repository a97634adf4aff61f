// The small elements that every view is made of.
import { h } from "./dom.js";
import { go } from "./state.js";
import { address, update } from "./store.js";

export const button = (label, onclick, kind = "", properties = {}) =>
  h(`button${kind && `.${kind}`}`, { type: "button", onclick, ...properties }, label);
export const named = (text) => h("bdi", { title: text }, text);
export const key = (name) => h("kbd", null, name);
export const heading = (title, lead) => [h("h1", null, title), h("p.lead", null, lead)];
export const rangeBar = ({ low, high, grade }) =>
  h("span.range", { "data-grade": grade, style: { "--low": low, "--high": high } }, h("i"));

export function link(route, properties, ...children) {
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    update(go, route);
  }
  return h("a", { href: address(route), onclick, ...properties }, children);
}

/** Nothing but the state closes a dialog. */
export function modal(kind, close, ...children) {
  const oncancel = (event) => (event.preventDefault(), close());
  return h(`dialog.${kind}`, { oncancel, onclick: ({ target, currentTarget }) => target === currentTarget && close() }, children);
}
