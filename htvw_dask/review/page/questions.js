// A page of the photos that are most worth an answer. Each answer is written at once; the next page learns.
import { button, el, fill, key, named, plural } from "./dom.js";
import { grid, tile } from "./grid.js";
import { call, change, conceptNamed, link, refresh, settled } from "./store.js";

const PAGE = 12;

/** `earlier` is a page that undoing has returned to. */
export function questions({ concept }, earlier) {
  const [advice, end] = [el(), el("p.empty", { hidden: true }, "Every photo is answered for this concept.")];
  let [passed, busy] = [[], false];

  const tiles = () => [...photos.children];
  const open = () => tiles().filter(({ photo }) => photo.answer == null);
  function draw(element) {
    element.dataset.state = { true: "yes", false: "no" }[element.photo.answer] ?? "";
    for (const each of element.querySelectorAll(".marks button"))
      each.setAttribute("aria-pressed", each.classList.contains(element.dataset.state || "none"));
    rest.disabled = !open().length;
  }

  /** A mark shows only once the server has it on disk. */
  async function mark(elements, value) {
    const before = tiles().map(({ photo }) => ({ ...photo }));
    const answers = elements.map(({ photo }) => ({ photos: [photo], concept, value, origin: photo.origin }));
    await change("answer", { answers }, plural(elements.length, "answer"), before);
    for (const element of elements) (element.photo.answer = value), draw(element);
  }

  function show(page) {
    fill(photos, page.map((photo) => {
      const choice = (label, value) =>
        button(label, () => element.mark(photo.answer === value ? null : value), label.toLowerCase(), { tabIndex: -1 });
      const element = tile(photo, el(".marks", null, choice("Yes", true), choice("No", false)));
      element.mark = (value) => mark([element], value);
      element.firstChild.onclick = () => element.mark(photo.answer ? null : true);
      return element;
    }));
    tiles().forEach(draw);
    end.hidden = page.length > 0;
    const { settled: isSettled, learned } = conceptNamed(concept);
    const browse = el("a", { href: link({ view: "groups" }) }, "browse and tick a few");
    fill(
      advice,
      isSettled && el("p.note.good", null, "More answers would gain little for this concept. You can move on."),
      !learned && el("p.note", null, "It has no example yet, so these photos are drawn at random. It is quicker to ", browse, "."),
    );
    (open()[0] ?? photos.firstChild)?.focus({ preventScroll: true });
  }

  async function next() {
    if (busy) return;
    busy = true;
    photos.classList.add("busy");
    try {
      await refresh(concept); // which waits for the answers that are under way
      passed = [...passed, ...open().map(({ photo }) => photo.digest)].slice(-600);
      show((await call("ask", { concept, count: PAGE, passed })).photos);
      scrollTo(0, 0);
    } finally {
      busy = false;
      photos.classList.remove("busy");
    }
  }

  async function restAreNo() {
    await settled();
    await new Promise(requestAnimationFrame); // the last answers have been drawn by then
    if (open().length) await mark(open(), false);
  }

  const say = (value) => (element) => {
    if (busy) return;
    if (value !== null) element.nextElementSibling?.focus();
    element.mark(value);
  };
  const photos = grid("questions", { y: say(true), n: say(false), Backspace: say(null), r: restAreNo, Enter: next });
  const rest = button(["The rest are No", key("R")], restAreNo);
  const hint = el("span.faint.hint", null, key("Y"), " yes ", key("N"), " no ", key("Space"), " enlarge. Leave out those that you cannot tell.");
  if (earlier) queueMicrotask(() => show(earlier));
  else next();
  return [
    advice,
    el("p.question", null, "Which of these show ", el("b", null, named(concept)), "?"),
    photos,
    end,
    el(".bar", null, hint, rest, button(["Learn and go on", key("↵")], next, "primary", { id: "next" })),
  ];
}
