"""Vocabulary: PCA, dask-ml's mini-batch k-means, then the encoder's own fit, for each visual feature."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from htvw_dask.index.backbones.network import Networks
from htvw_dask.index.catalog.stage import Catalog
from htvw_dask.index.describers import Describer
from htvw_dask.index.extract import descriptors_url, from_batch
from htvw_dask.index.features.visual_words import Words
from htvw_dask.methods.arrays import Array, places_in
from htvw_dask.methods.encoding.encoder import fit_encoder
from htvw_dask.methods.encoding.reduction import Reduction, fit_reduction
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.batches import BatchIndex

N_STEPS = 12
MIN_BLOCK_ROWS = 4096

#: dask-ml takes its scheduler from Dask's settings, which the threads of a process share.
_dask_settings = threading.Lock()


class Plan(NamedTuple):
    """Where one feature's three steps are stored. Features that differ only later share the earlier ones."""

    recipe: Words
    describer: Describer
    points: str
    centres: str
    vocabulary: str


@dataclass
class Basis:
    """The photos that the vocabularies are fitted on."""

    sampled: list[str]
    n_photos: int  # in the collection, when they were chosen
    n_kept: int  # descriptors of each
    plans: dict[str, Plan]
    unfitted: dict[str, Plan]

    def to_sample(self) -> dict[Describer, Sequence[str]]:
        return {plan.describer: self.sampled for plan in self.unfitted.values()}


def _basis(cache: Cache, settings: Settings, sampled: list[str], n_photos: int, networks: Networks) -> Basis:
    n_kept = -(-settings.sample.descriptors // len(sampled))
    plans = {}
    for name, recipe in settings.features_of(Words).items():
        describer = recipe.describer(networks.get(name))
        sample = cache.name(descriptors_url(cache, settings, describer, n_kept))
        points = cache.url("points", sample, sampled, recipe.pca, recipe.position)
        centres = cache.url("centres", cache.name(points), recipe.words)
        vocabulary = cache.url("vocabulary", cache.name(centres), recipe.without("weight"))
        plans[name] = Plan(recipe, describer, points, centres, vocabulary)
    unfitted = {name: plan for name, plan in plans.items() if store.find(plan.vocabulary) is None}
    return Basis(sampled, n_photos, n_kept, plans, unfitted)


def choose_basis(cache: Cache, settings: Settings, catalog: Catalog, networks: Networks) -> Basis:
    """Keep the last run's photos while they serve, so that added photos are encoded with the same words."""
    url = cache.url("basis", settings.sample)
    usable = catalog.in_split("", "train")
    last = store.find(url)
    if last and len(catalog.digests) < 2 * last["n_photos"]:
        before = set(cache.used)
        basis = _basis(cache, settings, last["sampled"], last["n_photos"], networks)
        shrunk = any((store.find(plan.vocabulary) or {}).get("shrunk") for plan in basis.plans.values())
        numbers = places_in(catalog.digests, np.array(basis.sampled, "S"))
        is_gone, is_test = numbers < 0, ~usable[numbers[numbers >= 0]]
        if not (shrunk or (is_gone.any() and basis.unfitted) or is_test.any()):
            return basis
        cache.used = before
    sampled = catalog.digests[np.flatnonzero(usable)[: settings.sample.photos]].astype(str).tolist()
    basis = _basis(cache, settings, sampled, len(catalog.digests), networks)
    store.write(url, {}, {"sampled": basis.sampled, "n_photos": basis.n_photos})
    return basis


def _reduce(url: str, places: Sequence[tuple[str, int]], recipe: Words, seed: int) -> None:
    loaded = {batch: store.read(batch) for batch in {batch for batch, _ in places}}
    parts = [from_batch(loaded[batch], row) for batch, row in places]
    values, frames = (np.concatenate(column) for column in zip(*parts, strict=True))
    photos = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part.values) for part in parts])
    if not len(values):  # no photo has this descriptor; one word keeps every later step ordinary
        values, frames = np.zeros((1, values.shape[1]), np.uint8), np.full((1, 3), 0.5, np.float32)
        photos = np.zeros(1, np.int32)
    order = np.random.default_rng(seed).permutation(len(values))
    values, frames, photos = values[order], frames[order], photos[order]
    reduction = fit_reduction(values, frames, recipe.encoder_spec())
    points = reduction.apply(values, frames)
    meta = {"shape": points.shape, "n_distinct": len({row.tobytes() for row in values})}
    store.write(url, {"points": points, "photos": photos, **_prefixed(reduction.arrays())}, meta)


def _prefixed(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {f"reduction_{name}": array for name, array in arrays.items()}


def mini_batch_kmeans(points: Array, n_words: int, seed: int) -> Array:
    """Find rough centres of shuffled points, which the encoder's fit refines with full Lloyd steps.

    dask-ml's `Incremental` makes one step a block, so the points are fed in small blocks, in a fixed order.
    Each step needs the one before, so the whole chain runs here, on the worker that read the sample.
    """
    import dask.array
    from dask_ml.wrappers import Incremental
    from sklearn.cluster import MiniBatchKMeans

    n_rows = min(len(points), max(MIN_BLOCK_ROWS, 4 * n_words))
    used = points[: min(N_STEPS, len(points) // n_rows) * n_rows]
    blocks = dask.array.from_array(used, chunks=(n_rows, -1), name=False)
    kmeans = MiniBatchKMeans(n_words, init="random", n_init=1, compute_labels=False, random_state=seed)
    with _dask_settings, dask.config.set(scheduler="synchronous"):
        return Incremental(kmeans, shuffle_blocks=False, random_state=seed).fit(blocks).cluster_centers_


def _fit_centres(url: str, points: str, n_words: int, seed: int) -> None:
    store.write(url, {"centres": mini_batch_kmeans(store.read(points, ["points"])["points"], n_words, seed)})


def _fit(url: str, plan: Plan, seed: int) -> None:
    sample, centres = store.read(plan.points), store.read(plan.centres)["centres"]
    reduction = Reduction.from_arrays(
        {name.removeprefix("reduction_"): array for name, array in sample.items()}
    )
    encoder = fit_encoder(
        plan.recipe.encoder_spec(), reduction, sample["points"], centres, seed, sample["photos"]
    )
    meta = {"n_words": len(centres), "shrunk": len(centres) < plan.recipe.words, "n_dims": encoder.n_dims}
    store.write(url, encoder.arrays() | plan.recipe.statistics(sample["points"]), meta)


def fit_vocabularies(
    cache: Cache, settings: Settings, basis: Basis, samples: Mapping[Describer, BatchIndex]
) -> None:
    seed, plans = settings.seed, list(basis.unfitted.values())
    places = {
        describer: [stored.locate(digest) for digest in basis.sampled]
        for describer, stored in samples.items()
    }
    metas = cache.ensure(_reduce, [(p.points, places[p.describer], p.recipe, seed) for p in plans])

    sizes = [plan.recipe.n_words(meta["n_distinct"]) for plan, meta in zip(plans, metas, strict=True)]
    cache.ensure(_fit_centres, [(p.centres, p.points, n, seed) for p, n in zip(plans, sizes, strict=True)])
    fitted = cache.ensure(_fit, [(plan.vocabulary, plan, seed) for plan in basis.plans.values()])
    shrunk = defaultdict(list)
    for (name, plan), meta in zip(basis.plans.items(), fitted, strict=True):
        if meta["shrunk"]:
            shrunk[meta["n_words"], plan.recipe.words].append(name)
    for (n_words, n_asked), names in shrunk.items():
        cache.journal.notice(
            f"{', '.join(names)}: too few distinct descriptors for {n_asked} words, "
            f"so the vocabulary has {n_words}"
        )
