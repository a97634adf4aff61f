// Describe elements, and make the document match. Text only becomes text nodes, so no name can be markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/**
 * Describe an element by "tag.class", its properties and its children. False children are left out.
 * An element lasts while its `key` does. `mounted` is called with it once. With `memo`, its children are
 * functions, which are called only when that value changes.
 */
export const h = (selector, properties, ...children) => ({ selector, properties: properties ?? {}, children });

const descriptions = new WeakMap();
const identity = (node) => (node.selector === undefined ? "" : `${node.selector} ${node.properties.key ?? ""}`);

function assign(element, name, value) {
  if (name === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
  else if (name.startsWith("on")) element[name] = (event) => void value?.(event); // returning false would cancel the event
  else if (!name.includes("-") && name !== "list") element[name] = value;
  else if (value === undefined) element.removeAttribute(name);
  else element.setAttribute(name, value);
}

function revise(element, node) {
  const before = descriptions.get(element)?.properties ?? {};
  const { key: _, memo, mounted, ...properties } = node.properties;
  const isNew = !descriptions.has(element);
  descriptions.set(element, node);
  if (memo === undefined) patch(element, node.children);
  else if (memo !== before.memo) patch(element, node.children.map((make) => make()));
  for (const [name, value] of Object.entries(properties))
    if (name === "value" ? element.value !== String(value) : value !== before[name]) assign(element, name, value);
  if (isNew) mounted?.(element);
}

function create({ selector }) {
  if (selector === undefined) return new Text();
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  return element;
}

/** Make an element's children match their descriptions. Those that stay keep their focus and their pictures. */
export function patch(parent, children) {
  const spare = new Map();
  for (const child of parent.childNodes) {
    const name = identity(descriptions.get(child) ?? {});
    spare.set(name, [...(spare.get(name) ?? []), child]);
  }
  const pairs = present(children).map((node) => [spare.get(identity(node))?.shift() ?? create(node), node]);
  for (const child of [...spare.values()].flat()) child.remove();
  let next = parent.firstChild;
  for (const [child, node] of pairs) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
    if (node.selector !== undefined) revise(child, node);
    else if (child.data !== String(node)) child.data = node;
  }
}
