"""The sample of the photos that every concept learns from. No answer changes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from htvw_dask.index.photos import Index
from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.train.gather import GatheredViews, compute_grams, gather
from htvw_dask.learn.train.labels import Known
from htvw_dask.learn.train.rows import TrainingRows, related_items
from htvw_dask.learn.train.tune import Candidates, feature_weights
from htvw_dask.methods.arrays import UNKNOWN, Array
from htvw_dask.methods.learning.basis import Basis, prefers_primal
from htvw_dask.methods.learning.classes import Rivals
from htvw_dask.methods.learning.evidence import Groups, n_unlabelled_rows
from htvw_dask.methods.learning.inputs import Inputs, Term
from htvw_dask.methods.learning.learner import Sample
from htvw_dask.methods.statistics.folds import assign_folds, near_duplicate_groups
from htvw_dask.methods.text.names import named_in
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import store
from htvw_dask.runtime.storage.matrix import Views
from htvw_dask.sources.labels import concepts_of, label_matrix
from htvw_dask.sources.rows import fold
from htvw_dask.sources.table import tags_in

#: `learner.max_rows` may be exceeded by so many examples for each concept.
SPARE_EXAMPLES = 10
#: With fewer listed photos, the features keep their given weights.
MIN_WEIGHING_ROWS = 100


class HeadSample(NamedTuple):
    """The sample as one head reads it."""

    inputs: Inputs
    url: str  # for `read_sample`
    feature_weights: dict[str, float]


def _write_sample(url: str, head: HeadSample, stated: str, classes: bool | None) -> None:
    arrays = store.read(stated)
    basis, rows = Basis.fit(head.inputs, len(arrays["labels"]))
    groups = Groups.found(rows, arrays["near_duplicates"], arrays["related"])
    sample = Sample.of(rows, groups, arrays["labels"], classes=classes)
    parts = basis._asdict() | groups._asdict() | (sample.rivals._asdict() if sample.rivals else {})
    store.write(
        url,
        parts | {"rows": rows, "is_listed": sample.is_listed, "folds": sample.folds},
        {"feature_weights": head.feature_weights},
    )


def read_sample(url: str) -> Sample:
    arrays = store.Arrays(url)
    rivals = Rivals(*(arrays[name] for name in Rivals._fields)) if "priors" in list(arrays) else None
    groups = Groups(*(arrays[name] for name in Groups._fields))
    return Sample(arrays["rows"], groups, arrays["is_listed"], arrays["folds"], rivals)


def read_basis(url: str) -> Basis:
    return Basis(**store.read(url, Basis._fields))


@dataclass
class SampleOfRun:
    """The photos that the collection labels, and a random part of the others."""

    run: OpenedRun

    def __post_init__(self) -> None:
        index, usable = self.run.index, self.run.index.usable_rows()
        table = self.run.unanswered_rows or index.rows
        numbers = usable[table.where(lambda row: row.listed)[usable]]
        self._concepts, meaning = concepts_of(rows := table[numbers]), self.run.settings.labels
        labels = label_matrix(rows, self._concepts, "negative" if meaning.exclusive else meaning.missing)
        self._listed = Known.merged(index.items.of_row[numbers], labels, np.zeros_like(labels))

    @property
    def is_cross_validated(self) -> bool:
        """Tell whether the run needs the papers' learners, which alone stream, or work fold by fold."""
        settings, graph = self.run.settings, self.run.settings.graph
        return (
            settings.learner.is_cross_validated
            or (settings.uses_graph and len(graph.neighbours) * len(graph.dimensions) > 1)
            or any(f.weight and name not in self.run.index.matrices for name, f in settings.features.items())
            or len(self._listed.items) > settings.learner.max_rows + SPARE_EXAMPLES * len(self._concepts)
        )

    @cached_property
    def items(self) -> Array:
        most, listed, index = self.run.settings.learner.max_rows, self._listed.items, self.run.index
        unlisted = np.setdiff1d(index.usable_items(), listed, assume_unique=True)
        return np.union1d(listed, index.items.sample(unlisted, n_unlabelled_rows(len(listed), most)))

    @cached_property
    def calibration_items(self) -> Array:
        """The usable items. If the collection labels them all, the test photos stand for the rest."""
        usable = self.run.index.usable_items()
        return usable if len(usable) > len(self._listed.items) else np.arange(len(self.run.index.items))

    def classes(self, concepts: Sequence[str], name_now: Callable[[str], str | None]) -> list[list[int]]:
        """Give each concept its columns among the collection's own, which may have been renamed or merged."""
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self._concepts):
            columns.setdefault(fold(name_now(name) or ""), []).append(column)
        return [columns.get(fold(concept), []) for concept in concepts]

    @cached_property
    def _stated(self) -> dict[str, Array]:
        return {
            "labels": self._listed.on(self.items)[0],
            "near_duplicates": near_duplicate_groups(self.run.index.signatures[self.items]),
            "related": related_items(self.run.index, self.items),
        }

    def urls(self, heads: Sequence[list[str]], matrices: Views, candidates: Candidates) -> list[str]:
        """Name each head's short vectors by all that they depend on."""
        settings = self.run.settings
        vectors = {source: views[-1].fingerprint_of(self.items) for source, views in matrices.items()}
        features = {name: (settings.features[name].weight, candidates.get(name)) for name in heads[0]}
        learner = settings.learner.eigenmap_weight, settings.learner.feature_weights, settings.seed
        key = self._stated, vectors, features, learner, settings.graph.scaling, settings.labels.exclusive
        return [self.run.cache.url("sample", *key, head) for head in heads]

    def _feature_weights(self, heads: Sequence[list[str]], views: GatheredViews) -> list[dict[str, float]]:
        cache, settings, labels = self.run.cache, self.run.settings, self._stated["labels"]
        is_listed, folds = (labels != UNKNOWN).any(axis=1), np.full(len(labels), -1)
        learns = settings.learner.feature_weights == "learned" and is_listed.sum() >= MIN_WEIGHING_ROWS
        if judged := {name: views[name] for name in heads[0] if learns and heads[0][1:]}:
            groups = Groups.joined(
                *(self._stated[name][is_listed] for name in ("near_duplicates", "related"))
            )
            folds[is_listed] = assign_folds(labels[is_listed], groups, settings.learner.folds, settings.seed)
        compute_grams(cache, judged)
        rows = TrainingRows.stored(cache, self.items, labels, folds)
        return feature_weights(
            cache, settings, rows, heads, {name: views[name][-1].gram_url for name in judged}
        )

    def heads(self, heads: Sequence[list[str]], matrices: Views, candidates: Candidates) -> list[HeadSample]:
        """Gather each head's inputs, and have the workers turn them into short vectors."""
        cache, settings, urls = self.run.cache, self.run.settings, self.urls(heads, matrices, candidates)
        stated = cache.put(
            cache.url("training", self.items, self._stated), self._stated | {"items": self.items}
        )
        views = gather(
            cache, TrainingRows(stated, self.items, self._stated["labels"], np.empty(0, int)), matrices
        )
        stored, made = [meta["feature_weights"] for meta in store.find_all(urls) if meta], []
        is_new = len(stored) < len(urls)
        for url, weights in zip(urls, self._feature_weights(heads, views) if is_new else stored, strict=True):
            offered = {name: candidates[name] for name in weights if name in candidates}
            by_term = {Term(name): weight for name, weight in weights.items()}
            by_term |= {term: settings.learner.eigenmap_weight * weights[n] for n, (term,) in offered.items()}
            only, read = (
                dict.fromkeys(offered, np.zeros((1, 1), int)),
                {t.source: views[t.source] for t in by_term},
            )
            made.append(
                HeadSample(Inputs(read, by_term, offered, only, settings.graph.scaling), url, weights)
            )
            if is_new and not prefers_primal(made[-1].inputs, len(self.items)):
                compute_grams(cache, {name: views[name] for name in weights})
        cache.ensure(
            _write_sample, [(head.url, head, stated, settings.labels.exclusive or None) for head in made]
        )
        return made


def hinted_items(settings: Settings, index: Index, items: Array, concepts: Sequence[str]) -> Array:
    """Mark, (n_items, n_concepts), where an item's tags name a concept and `learner.hints` is on."""
    tags = tags_in(index.items.tags.take(items)) if settings.learner.hints else []
    if not any(tags):
        return np.zeros((len(items), len(concepts)), bool)
    return named_in(tags, [fold(name) for name in concepts]).toarray()
