"""A group of concepts' same-class models: every fold, every cost, and the final fit."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache

import numpy as np

from htvw_dask.arrays import Array
from htvw_dask.heads import Term
from htvw_dask.io import store
from htvw_dask.learning.same_class import SameClassSpec, fit_same_class
from htvw_dask.stages.gather import Gathered


@dataclass(frozen=True)
class SameClassDesign:
    training: str
    views: Mapping[str, list[Gathered]]
    spec: SameClassSpec
    costs: tuple[float, ...]
    seed: int


def fit_concepts(url: str, design: SameClassDesign, concepts: range) -> None:
    known = store.read(design.training)
    labels, folds = known["labels"], known["folds"]
    load = cache(Gathered.whole)
    held_out = np.zeros((len(design.costs), len(labels), len(concepts)))
    arrays = {"held_out": held_out}
    for view in range(int(folds.max()) + 2):
        seen, held = np.flatnonzero(folds != view), np.flatnonzero(folds == view)
        if not seen.size:
            continue
        inputs = {name: load(views[view]) for name, views in design.views.items()}
        own = {name: rows[seen] for name, rows in inputs.items()}
        for number, c in enumerate(design.costs):
            model = fit_same_class(replace(design.spec, c=c), own, labels[seen], concepts, design.seed)
            if held.size:
                held_out[number, held] = model.decision({name: rows[held] for name, rows in inputs.items()})
            else:
                arrays |= {f"cost{number}_{name}": array for name, array in model.arrays().items()}
    store.write(url, arrays)


def joined(design: SameClassDesign, fits: Sequence[str], cost: int) -> tuple[dict[str, Array], store.Meta]:
    """The head's arrays and meta data: each group's model under a prefix of its own."""
    prefixes = [f"part{number}_" for number in range(len(fits))]
    arrays = {
        name.replace(f"cost{cost}_", prefix): array
        for prefix, url in zip(prefixes, fits, strict=True)
        for name, array in store.read(url).items()
        if name.startswith(f"cost{cost}_")
    }
    terms = [Term(name) for name in design.views]
    return arrays, {
        "kind": "same-class",
        "terms": terms,
        "same_class": asdict(design.spec),
        "parts": prefixes,
    }
