// The enlarged photo, with its heat map and its boxes. A click or a drag on it marks what the person means.
import { h } from "./dom.js";
import { boxOf, focused, set } from "./state.js";
import { update } from "./store.js";

/** A shorter drag, as a share of the photo, is a click. */
const CLICK = 0.01;
const at = ([x, y, width, height]) => ({ "--x": x, "--y": y, "--width": width, "--height": height });

function pointOf({ currentTarget, clientX, clientY }) {
  const { left, top, width, height } = currentTarget.getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height].map((share) => Math.min(Math.max(share, 0), 1));
}

function between(start, end) {
  const size = [0, 1].map((axis) => Math.abs(start[axis] - end[axis]));
  const box = Math.max(...size) < CLICK ? [...start, 0, 0] : [...[0, 1].map((axis) => Math.min(start[axis], end[axis])), ...size];
  return box.map((share) => Number(share.toFixed(4)));
}

/** `known` is the server's reply about the photo, as far as it has come. */
export function stage(state, { heat, area, boxes = [] }) {
  const [{ digest, path }, box] = [focused(state), boxOf(state)];
  const mark = (start, end) => update(set, { drawn: { digest, start, box: between(start, end) } });
  const marking = state.run.has_regions && {
    onpointerdown: (event) => !event.button && (event.currentTarget.setPointerCapture(event.pointerId), mark(pointOf(event), pointOf(event))),
    onpointermove: (event) => event.buttons === 1 && boxOf(state) && mark(state.drawn.start, pointOf(event)),
  };
  const onload = ({ target }) => target.parentElement.style.setProperty("--shape", target.naturalWidth / target.naturalHeight);
  const onerror = async ({ target }) => (target.alt = `No picture: ${await (await fetch(target.src)).text()}`);
  return h(
    ".stage", { tabIndex: -1, autofocus: true },
    h(
      ".frame", { key: digest, "data-markable": state.run.has_regions, ...marking },
      h("img", { src: `photo/${digest}/large`, alt: path, draggable: false, onload, onerror }),
      state.isHeatShown && heat && h(".heat", { style: { ...at(area), "--columns": heat[0].length } }, heat.flat().map((value) => h("i", { style: { "--heat": value } }))),
      boxes.map((each) => h(".box-kept", { style: at(each) })),
      box && h(".box-drawn", { style: at(box) }),
    ),
  );
}
