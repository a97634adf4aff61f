"""Learn a concept's detector from boxes and clicks, or from its photos' labels alone.

The detector is the mean of one vector from each example, less a part of the refused photos' best cells. A
photo's value is its best cell's. Without boxes that is multiple-instance learning. Each of the cells that
recur most among the examples starts a hypothesis, which is refitted on the examples' best cells. The one wins
whose held-out value on the examples stands highest above the other photos' and above the rest of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from htvw_dask.methods.arrays import Array, unit_rows
from htvw_dask.methods.learning.learner import estimate_background
from htvw_dask.methods.regions.cells import SCALE, Box, Cells, best_values

N_HYPOTHESES, N_REFITS = 32, 2
#: A cell that is this like an earlier start gives no hypothesis of its own.
SAME_START = 0.7
#: Hypotheses come from so many examples, and from at most so many cells of each.
MAX_STARTING, MAX_CELLS = 10, 640
#: A concept should fill less of its photos than this share.
SMALL = 0.1
HARD_NEGATIVES = 0.3
#: Photos whose cells have this median cosine, place by place, come from one fixed camera, if so many do.
SAME_SCENE, MIN_FRAMES = 0.6, 3
#: Beside the whole photo's value, the detector's counts this much without and with boxes, if as good.
TRUST = 0.7, 2.0
MAX_RATIO = 16
#: A detector that lifts the examples by fewer of the background's deviations does not lead.
MIN_HEIGHT = 2


class Example(NamedTuple):
    cells: Cells
    boxes: Sequence[Box] = ()


class Detector(NamedTuple):
    weights: Array  # (n_dims,), of length 1, or zeros
    #: The side of a typical box, in cells. It is 0 if none was drawn.
    extent: float


def same_scene(cells: Cells, others: Sequence[Cells]) -> tuple[list[int], Array]:
    """Find the other frames of a photo's fixed camera, if it has one, and give their cosines cell by cell."""
    vectors = cells.vectors / SCALE
    same_size = {n: other.values for n, other in enumerate(others) if other.values.shape == vectors.shape}
    cosines = {n: np.einsum("ij,ij->i", vectors, values) for n, values in same_size.items()}
    frames = [n for n, each in cosines.items() if (each > SAME_SCENE).mean() > 0.5]
    frames = frames if len(frames) >= MIN_FRAMES else []
    return frames, np.array([cosines[n] for n in frames])


def _changed(cells: Cells, others: Sequence[Cells]) -> Array:
    """Mark the cells that differ from what their fixed camera usually shows. Without one, that is all."""
    frames, cosines = same_scene(cells, others)
    change = 1 - np.median(cosines, axis=0) if frames else np.ones(len(cells.values))
    return np.asarray(change >= change.max() / 2)


def _starts(candidates: Sequence[Array]) -> Array:
    """Choose unlike cells, (n_hypotheses, n_dims), whose likes recur in the other examples."""
    some = [each[np.argsort(each @ each.mean(axis=0))[:MAX_CELLS]] for each in candidates[:MAX_STARTING]]
    pooled = np.concatenate(some)
    recurrence, starts = np.sum([(pooled @ each.T).max(axis=1) for each in some], axis=0), list[Array]()
    while len(starts) < N_HYPOTHESES and np.isfinite(recurrence[best := recurrence.argmax()]):
        starts.append(pooled[best])
        recurrence[pooled @ pooled[best] > SAME_START] = recurrence[best] = -np.inf
    return np.array(starts)


def _best_cells(candidates: Sequence[Array], weights: Array) -> Array:
    """Give (n_photos, n_hypotheses, n_dims) for (n_hypotheses, n_dims) weights."""
    return np.array([each[(each @ weights.T).argmax(axis=0)] for each in candidates])


def _discover(examples: Sequence[Example], others: Sequence[Cells]) -> Array:
    """Choose a cell of each example."""
    candidates = [each.cells.vectors[_changed(each.cells, others)] for each in examples]
    weights = _starts(candidates)
    for _ in range(N_REFITS):
        weights = unit_rows((chosen := _best_cells(candidates, weights)).sum(axis=0))
    held_out = np.einsum("phd,phd->ph", chosen, unit_rows(chosen.sum(axis=0) - chosen)).mean(axis=0)
    around = np.mean([np.quantile(each.cells.vectors @ weights.T, 1 - SMALL, axis=0) for each in examples], 0)
    elsewhere = best_values(others, weights.T).mean(axis=0) if others else 0
    return np.asarray(chosen[:, (held_out - elsewhere - around).argmax()])


def fit_detector(
    examples: Sequence[Example], refused: Sequence[Cells], others: Sequence[Cells]
) -> tuple[Detector, Array]:
    """`others` are random photos without the label. Also give each example's value in a fit without it."""
    drawn = [unit_rows(np.sum([e.cells.inside(box) for box in e.boxes], axis=0)) for e in examples if e.boxes]
    if drawn:
        boxed, start = iter(drawn), np.sum(drawn, axis=0)[None]
        parts = np.array(
            [next(boxed) if e.boxes else _best_cells([e.cells.vectors], start)[0, 0] for e in examples]
        )
    else:
        parts = _discover(examples, others)
    total = parts.sum(axis=0)
    if refused:
        hard = _best_cells([each.vectors for each in refused], total[None])[:, 0]
        total = total - HARD_NEGATIVES * len(parts) * hard.sum(axis=0) / max(len(hard), len(parts))
    held_out = [
        (e.cells.vectors @ unit_rows(total - part)).max() for e, part in zip(examples, parts, strict=True)
    ]
    sides = [
        np.sqrt(np.prod(box[2:] / e.cells.size)) for e in examples for box in e.boxes if min(box[2:]) > 0
    ]
    return Detector(unit_rows(total).astype(np.float32), float(np.median(sides or [0]))), np.array(held_out)


def share_of_detector(
    of_examples: Array, of_others: Array, scenes: Sequence[Sequence[int]], n_boxed: int
) -> tuple[float, bool]:
    """Say what the detector's value is multiplied by, to be added to the whole photo's, and if it then leads.

    Both arrays have the columns: the whole photo's held-out value, and the detector's. Each counts by the
    square of how far it lifts the examples above the other photos, in their standard deviations. An example
    from a fixed camera is compared with its `scenes`, the other frames, so that knowing a site earns nothing.
    """
    if len(of_examples) < (2 if n_boxed else 3) or len(of_others) < 10:
        return 0.0, False
    deviation = of_others.std(axis=0) + 1e-9
    usual = [
        np.median(of_others[frames], axis=0) if frames else of_others.mean(axis=0)
        for frames in map(list, scenes)
    ]
    of_photo, of_detector = np.maximum((of_examples - usual).mean(axis=0) / deviation, 1e-3)
    ratio = min(np.interp(n_boxed, [0, 3], TRUST) * (of_detector / of_photo) ** 2, MAX_RATIO)
    background, spread = estimate_background(of_others[:, 1])
    is_clear = of_examples[:, 1].mean() >= background + MIN_HEIGHT * spread
    return float(ratio * deviation[0] / deviation[1]), bool(ratio >= 1 and is_clear)
