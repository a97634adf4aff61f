"""The saved model, which annotates new photos. docs/reference/outputs.md describes its folder."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from htvw_dask.errors import DamagedError, InputError
from htvw_dask.index.backbones.network import Network, Networks, find_again
from htvw_dask.index.describers import NOTHING_TO_GO_ON, Described, Signature, describe_photos
from htvw_dask.index.features.base import (
    DerivedFeature,
    Documents,
    PixelFeature,
    network_record,
    wanted_models,
)
from htvw_dask.index.features.regions import Regions
from htvw_dask.learn.description import ModelDescription
from htvw_dask.learn.regions import DETECTORS, Detectors
from htvw_dask.learn.stored_heads import read_head
from htvw_dask.methods.arrays import Array, Rows, dense
from htvw_dask.methods.graph.eigenmaps import EdgeRule, Eigenmap, coordinates
from htvw_dask.methods.graph.projection import Projection
from htvw_dask.methods.learning.scorer import decide, route
from htvw_dask.methods.regions.places import Region, as_regions, places
from htvw_dask.methods.simd.half import from_half, to_half
from htvw_dask.methods.statistics.thresholds import UNREACHABLE, thresholds_for
from htvw_dask.runtime.storage import files, store
from htvw_dask.sources.images.exif import exif_of, size_in

#: Stands among a photo's vectors for its cells and its size.
CELLS = "(cells)"
#: So many decoded photos are scored together.
PHOTOS_AT_ONCE = 32
CANNOT_REACH = (
    "cannot reach a precision of {:g} for {}, which no photo is then given; "
    "ask for less, or add examples or answers"
)

Encoded = dict[str, Any]


class Verdict(NamedTuple):
    """One photo's probability and decision for each concept."""

    scores: Array
    decided: Array
    regions: Sequence[Region] = ()


def unreachable(description: ModelDescription, precision: float) -> list[str]:
    """List the concepts that cannot reach a precision. Refuse one that the model cannot be asked for."""
    if not 0 < precision < 1:
        raise InputError(f"--precision: must lie between 0 and 1, such as 0.9, got {precision:g}")
    if description.settings.labels.exclusive:
        raise InputError(
            "--precision: under labels.exclusive each photo gets its top concept, with no threshold"
        )
    head = read_head(files.join(description.folder, "heads", "0"))
    if head.precision_cuts is None:
        raise InputError("--precision: an earlier release saved this model; run `htvw run` again to renew it")
    return [
        description.concepts[c]
        for c in np.flatnonzero(thresholds_for(head.precision_cuts, precision) == UNREACHABLE)
    ]


def saved_networks(description: ModelDescription) -> Networks:
    settings, folder = description.settings, files.join(description.folder, "vocabulary")
    records = {name: files.join(folder, network_record(settings, name)) for name in wanted_models(settings)}
    return {name: Network(**store.read_meta(url)) for name, url in records.items()}


def networks_now(description: ModelDescription, moved: str | Sequence[str] | None) -> Networks:
    """Find the run's pretrained models where they were, or where they have `moved`."""
    networks = saved_networks(description)
    if moved and not networks:
        raise InputError("--pretrained: the run uses no pretrained model")
    return find_again(networks, [moved] if isinstance(moved, str) else moved or [])


class Model:
    def __init__(self, description: ModelDescription, moved: Iterable[tuple[str, Network]] = ()) -> None:
        """`moved` says where the features' pretrained models are, if that is not where the run found them."""
        self.settings = settings = description.settings
        url, networks = partial(files.join, description.folder), dict(moved) or saved_networks(description)
        self._encoders = {
            name: (
                describer := feature.describer(networks.get(name)),
                feature.load(url("vocabulary", name), describer),
            )
            for name, feature in settings.features_of(PixelFeature).items()
        }
        derived = settings.features_of(DerivedFeature)
        self._derived = {name: feature.load(url("vocabulary", name)) for name, feature in derived.items()}
        self._heads = [read_head(url("heads", str(number))) for number in range(description.n_heads)]
        if len(self._heads[0].thresholds) != len(description.concepts):
            raise DamagedError(description.folder, "its classifiers do not match the concepts in model.json")
        embedded = {
            term.source: term.feature for head in self._heads for term in head.classifiers.terms if term.k
        }
        rule = EdgeRule(settings.graph.weights, settings.graph.symmetry)
        self._eigenmaps = {
            source: (name, Eigenmap.from_arrays(rule, store.read(url("eigenmaps", source))))
            for source, name in embedded.items()
        }
        self._concepts, self._graphs, self._detectors = description.concepts, {}, None
        for name, regions in settings.features_of(Regions).items():
            self._cells = self._encoders[name][0], regions.load_cells(url("vocabulary", name))
            self._detectors = Detectors(**store.read(url(DETECTORS)))
        for name in set(embedded.values()):
            arrays = store.read(url("graphs", name))
            self._graphs[name] = Projection.from_arrays(arrays), from_half(arrays["landmarks"])

    def _vectors(self, described: Described, size: tuple[int, int]) -> Encoded:
        vectors: Encoded = {
            name: from_half(to_half(encode(*described[describer])))
            for name, (describer, encode) in self._encoders.items()
        }
        return vectors | (
            {CELLS: (self._cells[1](described[self._cells[0]]), size)} if self._detectors else {}
        )

    def encode(self, photos: Iterable[bytes | str]) -> list[Encoded | str]:
        """Compute photos' pixel features, rounded as a run stores them. A reason may stand for a photo."""
        # As in a run, a photo must decode even if the model has no pixel feature.
        describers, sizes = [describer for describer, _ in self._encoders.values()] or [Signature()], []

        def measured(photo: bytes | str) -> bytes | str:
            sizes.append(size_in(exif_of(photo) if self._detectors and isinstance(photo, bytes) else ""))
            return photo

        described = enumerate(describe_photos(map(measured, photos), self.settings.images, describers))
        return [entry if isinstance(entry, str) else self._vectors(entry, sizes[n]) for n, entry in described]

    def _regions(self, encoded: Encoded, scores: Array, decided: Array) -> Iterator[Region]:
        if self._detectors:
            cells, size = encoded[CELLS]
            for c in np.flatnonzero(decided).tolist():
                yield from as_regions(
                    self._concepts[c], float(scores[c]), places(cells, self._detectors.detector(c)), size
                )

    def judge(
        self,
        encoded: Sequence[Encoded | str],
        documents: Documents,
        precision: float | None = None,
    ) -> list[Verdict | str]:
        """Give each photo its verdict from its vectors and tags, or the reason why it has none."""
        reads_tags, results = any(map(self.settings.needs_tags, self.settings.features)), list[Any](encoded)
        for number, (vectors, tags) in enumerate(zip(encoded, documents, strict=True)):
            is_blank = (
                not isinstance(vectors, str)
                and vectors
                and not any(vectors[n].any() for n in vectors.keys() - {CELLS})
            )
            if is_blank and not (reads_tags and tags):
                results[number] = NOTHING_TO_GO_ON
        if sound := [number for number, result in enumerate(results) if not isinstance(result, str)]:
            scored = self._score([results[n] for n in sound], [documents[n] for n in sound], precision)
            for number, scores, decided in zip(sound, *scored, strict=True):
                results[number] = Verdict(
                    scores, decided, list(self._regions(results[number], scores, decided))
                )
        return results

    def _score(
        self, vectors: Sequence[Encoded], documents: Documents, precision: float | None = None
    ) -> tuple[Array, Array]:
        """Return probabilities and decisions, (n_photos, n_concepts), from each photo's vectors and tags."""
        inputs: dict[str, Rows] = {
            name: np.array([photo[name] for photo in vectors]) for name in vectors[0] if name != CELLS
        }
        tagged = np.zeros(len(documents), bool)
        for name, transform in self._derived.items():
            inputs[name] = transform(documents, inputs)
            if self.settings.features[name].reads_tags:
                tagged |= dense(abs(inputs[name]).sum(axis=1)) > 0
        points = {name: projection.apply(inputs[name]) for name, (projection, _) in self._graphs.items()}
        for source, (name, eigenmap) in self._eigenmaps.items():
            extended = eigenmap.extend(points[name], self._graphs[name][1])
            inputs[source] = coordinates(extended, eigenmap.values, self.settings.graph.scaling)
        added = self._detectors.added([photo[CELLS][0] for photo in vectors]) if self._detectors else 0
        scores = route(
            [expit(head.logits(inputs) + head.sigmoids[0] * added) for head in self._heads], tagged
        )
        thresholds = route(
            [thresholds_for(h.precision_cuts, precision) if precision else h.thresholds for h in self._heads],
            tagged,
        )
        return scores, decide(scores, thresholds, exclusive=self.settings.labels.exclusive)


#: Once a process. Every save has a folder of its own, so a remembered model is never stale.
cached_model = lru_cache(maxsize=1)(Model)
