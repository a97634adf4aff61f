// Any list of photos, however long, in which many can be ticked and changed at once.
import { button, el, fill, form, named, number, plural, toast } from "./dom.js";
import { grid, tile } from "./grid.js";
import { call, change, go, refresh, store } from "./store.js";

const BADGES = { given: "given", denied: "given as No", yes: "Yes", no: "No" };

function showBadge(element, state) {
  element.dataset.state = state ?? "";
  element.querySelector(".badge").textContent = BADGES[state] ?? "";
}

/** Ask for a concept's name, old or new. */
function chooseConcept(title, except, chosen) {
  const input = el("input", { required: true, maxLength: 200, placeholder: "A concept, old or new", "aria-label": "Concept" });
  const choices = el(".choices");
  const offer = () => {
    const typed = input.value.trim().toLowerCase();
    const names = store.run.concepts.map(({ name }) => name).filter((name) => name !== except && name.toLowerCase().includes(typed));
    fill(choices, names.map((name) => button(named(name), () => ((input.value = name), input.form.requestSubmit()))));
  };
  input.oninput = offer;
  offer();
  form(title, [input, choices], "Label", () => chosen(input.value));
}

/** `query` goes to the server. With a concept in it, photos can be answered for that concept. */
export function listing(query, { empty, counted = () => {} }) {
  const { concept } = query;
  const [bar, end] = [el(".bar", { hidden: true }), el("p.empty", null, "Loading…")];
  let [anchor, loaded, busy] = [null, { total: Infinity, listing: "" }, false];

  const ticked = () => [...photos.querySelectorAll(".ticked")];
  const targets = (focused) => (ticked().length || !focused ? ticked() : [focused]);
  function tick(tiles, on) {
    for (const each of tiles) each.classList.toggle("ticked", on);
    const count = ticked().length;
    bar.hidden = !count;
    bar.firstChild.textContent = `${number(count)} ticked`;
  }

  /** `values` pairs each concept with its answer. */
  async function answer(tiles, values, description) {
    const chosen = tiles.map(({ photo: { path, digest } }) => ({ path, digest }));
    const answers = values.map(([name, value]) => ({ photos: chosen, concept: name, value }));
    await change("answer", { answers }, `${plural(chosen.length, "photo")} ${description}`);
    const mine = values.find(([name]) => name === concept);
    for (const each of tiles) {
      if (mine) showBadge(each, mine[1] === null ? null : mine[1] ? "yes" : "no");
      else showBadge(each, "done"), (each.querySelector(".badge").textContent = description);
    }
    tick(tiles, false);
    refresh(concept);
  }
  const say = (value) => (focused) => {
    if (!ticked().length) focused?.nextElementSibling?.focus();
    return answer(targets(focused), [[concept, value]], value === null ? "taken back" : value ? "Yes" : "No");
  };
  const label = (focused) => {
    const tiles = targets(focused);
    chooseConcept(`${concept ? "Move" : "Label"} ${plural(tiles.length, "photo")}`, concept, async (name) => {
      const isMoved = concept && name.trim().toLowerCase() !== concept.toLowerCase();
      await answer(tiles, [...(isMoved ? [[concept, false]] : []), [name, true]], name);
      toast([`${plural(tiles.length, "photo")} labelled `, named(name), ". Open it to see what htvw finds."]);
    });
  };
  const none = (focused) => answer(targets(focused), store.run.concepts.map(({ name }) => [name, false]), "no concept");
  const alike = (focused) => go({ view: "like", like: targets(focused).slice(0, 20).map(({ photo }) => photo.path) });
  function toggle(element, { shiftKey }) {
    const tiles = [...photos.children];
    const [from, to] = [tiles.indexOf(shiftKey && anchor ? anchor : element), tiles.indexOf(element)].sort((a, b) => a - b);
    tick(tiles.slice(from, to + 1), !element.classList.contains("ticked"));
    anchor = element;
  }

  const all = () => tick([...photos.children], true);
  const clear = () => tick(ticked(), false);
  const answering = concept ? { y: say(true), n: say(false), Backspace: say(null) } : {};
  const photos = grid("many", { x: toggle, a: all, Escape: clear, l: label, m: alike, 0: none, ...answering });
  fill(
    bar,
    el("b"),
    concept && [button("Yes", () => say(true)(), "yes"), button("No", () => say(false)(), "no")],
    button(concept ? "Move to…" : "Label as…", () => label(), "primary"),
    store.run.concepts.length > 0 && button("No concept", () => none()),
    button("More like these", () => alike()),
    button("Tick all shown", all, "quiet"),
    button("Clear", clear, "quiet"),
  );

  function add(photo) {
    const element = tile(photo, el("span.tick"), el("span.badge"));
    element.onclick = (event) => event.target.closest("button") || toggle(element, event);
    if (concept) element.mark = (value) => answer([element], [[concept, value]], "answered");
    showBadge(element, photo.state);
    photos.append(element);
  }

  async function more() {
    if (busy || photos.children.length >= loaded.total) return;
    busy = true;
    try {
      loaded = await call("photos", { ...query, listing: loaded.listing, offset: photos.children.length });
    } finally {
      busy = false;
    }
    loaded.photos.forEach(add);
    counted(loaded.total);
    fill(end, loaded.total ? photos.children.length < loaded.total && "Loading…" : empty);
    watcher.unobserve(end);
    watcher.observe(end);
  }
  const watcher = new IntersectionObserver(([{ isIntersecting }]) => isIntersecting && more(), { rootMargin: "900px" });
  more();
  return [photos, end, bar];
}

/** A listing under a row of filters. Each of `choices` is a query's key with its labelled values. */
export function filtered(query, empty, choices = {}) {
  const [holder, count, folders] = [el(), el("span.faint.count"), el("datalist", { id: "folders" })];
  const chosen = {};
  const show = () => {
    const counted = (total) => fill(count, plural(total, "photo"));
    const isFiltered = Object.values(chosen).some(Boolean);
    fill(holder, listing({ ...query, ...chosen }, { empty: isFiltered ? "No photo passes these filters." : empty, counted }));
  };
  const onchange = ({ target }) => ((chosen[target.name] = target.value), show());
  const suggest = async ({ target }) =>
    fill(folders, (await call("folders", { start: target.value })).folders.map((value) => el("option", { value })));
  const folder = el("input", { type: "search", name: "folder", placeholder: "In folder…", "aria-label": "Folder" });
  Object.assign(folder, { onchange, oninput: suggest, onfocus: suggest }).setAttribute("list", "folders");
  const selects = Object.entries(choices).map(([name, options]) =>
    el("select", { name, onchange, "aria-label": name }, Object.entries(options).map(([value, text]) => el("option", { value }, text))),
  );
  show();
  return [el(".filters", null, selects, folder, folders, count), holder];
}
