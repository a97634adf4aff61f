"""Draw archives of each kind from a collection.

examples   1 to 6 concepts with 1 to 60 examples each. A concept is absent, or in 0.5% to 50% of the photos.
words      the same without examples.
common     one concept is in 25% to 97% of the photos.
classes    every photo shows one class. Their sizes differ, and sometimes a stranger takes the place of one.
keywords   beside the examples, random photos are labelled with something else, whatever they show.
sample     a random part of the photos is labelled completely.
cameras    a few fixed backgrounds, with the concept or something else in some frames, and examples from some.

In a third of the archives the examples are more typical than the other photos.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.evidence import Groups
from jobs.archives.collection import Collection

N_EXAMPLES = (1, 2, 3, 5, 5, 8, 8, 15, 30, 60)
ABSENT, TYPICAL = 0.15, 1 / 3


@dataclass(frozen=True)
class Archive:
    blend: sparse.csr_array  # (n, n_photos): the collection's photos that each picture is made of
    labels: Array  # (n, n_columns): a concept in each of the first columns
    truth: Array  # (n, n_concepts)
    concepts: Array  # columns of the collection
    groups: Groups


@dataclass
class Drawing:
    collection: Collection
    rng: np.random.Generator

    def _concepts(self, least: int, most: int) -> Array:
        n_all = self.collection.truth.shape[1]
        return self.rng.permutation(n_all)[: self.rng.integers(least, max(min(most, n_all), least) + 1)]

    def _size(self, least: int = 300, most: int = 1200) -> int:
        return int(np.exp(self.rng.uniform(np.log(least), np.log(most))))

    def blend(self, photos: Array) -> sparse.csr_array:
        return sparse.eye_array(len(self.collection.truth), dtype=np.float32, format="csr")[photos]

    def _examples(self, truth: Array, count: int) -> list[Array]:
        is_typical, is_free, chosen = self.rng.random() < TYPICAL, np.ones(len(truth), bool), []
        for shows in truth.T:
            alone = shows & (truth.sum(axis=1) == 1)
            pool = np.flatnonzero(is_free & (alone if alone.sum() >= 2 * count else shows))
            if is_typical and pool.size:
                likeness = sum(f.points[pool] @ f.points[pool].mean(axis=0) for f in self.collection.features)
                pool = pool[np.argsort(-likeness)[: max(len(pool) // 2, count)]]
            chosen.append(self.rng.permutation(pool)[: min(count, -(-len(pool) // 2))])
            is_free[chosen[-1]] = False
        return chosen

    def archive(
        self, concepts: Array, shares: Array, count: int, size: float, others: Array | None = None
    ) -> Archive:
        """Draw `count` examples a concept, and up to `size` photos. Those beyond the shares are `others`."""
        truth = self.collection.truth[:, concepts]
        examples, is_free = self._examples(truth, count), truth[:, shares == 0].sum(axis=1) == 0
        is_free[listed := np.concatenate(examples)] = False
        rest = ~truth.any(axis=1) & (True if others is None else others)
        pools, shares = (
            [np.flatnonzero(is_free & each) for each in (*truth.T, rest)],
            np.append(shares, 1 - shares.sum()),
        )
        fitting = min(
            len(pool) / max(share, 1e-9) for pool, share in zip(pools, shares, strict=True) if share > 1e-6
        )
        size = min(size, max(fitting, size / 3))
        drawn = [
            self.rng.permutation(pool)[: round(share * size)]
            for pool, share in zip(pools, shares, strict=True)
        ]
        photos = np.append(listed, self.rng.permutation(np.unique(np.concatenate(drawn))))
        labels = np.full((len(photos), len(concepts)), UNKNOWN, np.int8)
        labels[: len(listed)] = np.repeat(np.eye(len(concepts)), list(map(len, examples)), axis=0)
        return Archive(self.blend(photos), labels, truth[photos], concepts, Groups.of(len(photos)))

    def examples(self, counts: tuple[int, ...] = N_EXAMPLES) -> Archive:
        concepts = self._concepts(1, min(6, self.collection.truth.shape[1] // 2))
        shares = np.exp(self.rng.uniform(np.log(0.005), np.log(0.5), len(concepts)))
        shares *= self.rng.random(len(concepts)) > ABSENT
        return self.archive(
            concepts, shares * 0.8 / max(shares.sum(), 0.8), self.rng.choice(counts), self._size()
        )

    def words(self) -> Archive:
        return self.examples((0,))

    def common(self) -> Archive:
        concepts, share = self._concepts(1, self.rng.choice([1, 2])), self.rng.uniform(0.25, 0.97)
        shares = np.array([share, (1 - share) * self.rng.random()])[: len(concepts)]
        return self.archive(concepts, shares, self.rng.choice(N_EXAMPLES[2:]), self._size(120, 700))

    def classes(self) -> Archive:
        concepts = self._concepts(2, 15)
        shares, others = self.rng.dirichlet(np.full(len(concepts), self.rng.choice([0.5, 2, 50]))), None
        if len(concepts) > 3 and self.rng.random() < 0.3:
            others, concepts = self.collection.truth[:, concepts[-1]], concepts[:-1]
            shares = np.append(0, shares[2:] / shares[2:].sum() * self.rng.uniform(0.8, 0.97))
        return self.archive(concepts, shares, self.rng.choice(N_EXAMPLES[1:-1]), self._size(120), others)

    def keywords(self) -> Archive:
        archive = self.examples((5, 8, 12, 30))
        labels, start = (
            np.pad(archive.labels, ((0, 0), (0, 1))),
            (archive.labels != UNKNOWN).any(axis=1).sum(),
        )
        end = start + int(self.rng.uniform(0.1, 0.5) * (len(labels) - start))
        labels[start:end], labels[start:end, -1], labels[end:] = NEGATIVE, POSITIVE, UNKNOWN
        return replace(archive, labels=labels)

    def sample(self) -> Archive:
        concepts, photos = (
            self._concepts(1, 5),
            self.rng.permutation(len(self.collection.truth))[: self._size(200)],
        )
        truth, n_listed = (
            self.collection.truth[np.ix_(photos, concepts)],
            self.rng.uniform(0.1, 0.8) * len(photos),
        )
        truth, concepts = (each[..., truth[: int(n_listed)].any(axis=0)] for each in (truth, concepts))
        labels = np.where(np.arange(len(photos))[:, None] < int(n_listed), truth, UNKNOWN).astype(np.int8)
        return Archive(self.blend(photos), labels, truth, concepts, Groups.of(len(photos)))

    def cameras(self) -> Archive:
        rng, concepts, size, n_cameras = (
            self.rng,
            self._concepts(1, 1),
            self._size(200, 600),
            self.rng.integers(2, 7),
        )
        shows = self.collection.truth[:, concepts[0]]
        cameras, is_true = rng.integers(n_cameras, size=size), rng.random(size) < rng.uniform(0.1, 0.4)
        subjects, others = np.flatnonzero(shows), np.flatnonzero(~shows)
        extras = np.where(is_true, rng.choice(subjects, size), rng.choice(others, size))
        strengths = np.where(is_true, np.exp(rng.uniform(np.log(0.05), np.log(0.5))), 0.05).astype(np.float32)
        backgrounds = self.blend(rng.choice(others, n_cameras, replace=False)[cameras])
        blend = sparse.diags_array(1 - strengths) @ backgrounds + sparse.diags_array(strengths) @ self.blend(
            extras
        )
        labels = np.full((size, 1), UNKNOWN, np.int8)
        labels[
            np.flatnonzero(is_true & (cameras < rng.integers(1, n_cameras + 1)))[: rng.choice([4, 8, 15])]
        ] = POSITIVE
        return Archive(blend, labels, is_true[:, None], concepts, Groups(cameras, cameras))


#: Each kind, with its share of the archives.
KINDS: dict[str, tuple[Callable[[Drawing], Archive], float]] = {
    "examples": (Drawing.examples, 0.37),
    "words": (Drawing.words, 0.2),
    "common": (Drawing.common, 0.18),
    "classes": (Drawing.classes, 0.15),
    "keywords": (Drawing.keywords, 0.1),
    "sample": (Drawing.sample, 0.1),
    "cameras": (Drawing.cameras, 0.1),
}


def draw(collection: Collection, rng: np.random.Generator) -> tuple[str, Archive]:
    kinds = [kind for kind in KINDS if kind != "words" or collection.matches is not None]
    shares = np.array([KINDS[kind][1] for kind in kinds])
    kind = str(rng.choice(kinds, p=shares / shares.sum()))
    archive = KINDS[kind][0](Drawing(collection, rng))
    has_examples = archive.truth.size and (kind == "words" or (archive.labels == POSITIVE).any(axis=0).all())
    return (
        (kind, archive) if has_examples and (archive.labels == UNKNOWN).sum() > 30 else draw(collection, rng)
    )
