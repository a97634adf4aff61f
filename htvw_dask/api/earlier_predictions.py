"""What `predict --only-new` may keep of the predictions that a folder holds."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from htvw_dask.api.applying import Predicted
from htvw_dask.errors import PASSING, InputError, PhotoError
from htvw_dask.index.features.regions import regions_feature
from htvw_dask.index.features.user_vectors import UserVectors
from htvw_dask.learn.description import ModelDescription
from htvw_dask.learn.model import Verdict
from htvw_dask.learn.regions import DETECTORS
from htvw_dask.methods.regions.places import Region
from htvw_dask.publish.exports.places import Seen, read_seen
from htvw_dask.publish.exports.regions import read_regions
from htvw_dask.publish.exports.tables import read_annotations, read_scores, read_skipped
from htvw_dask.redaction import redact
from htvw_dask.runtime.storage import files, store
from htvw_dask.runtime.storage.outputs import TABLES, OutputFolder
from htvw_dask.sources.answers.log import AnswerLog
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.images.photos import stamp
from htvw_dask.sources.rows import Row


def model_key(description: ModelDescription, precision: float | None) -> str:
    """Name what decides a photo's result. A run that saves the same model again keeps the key."""
    heads = [files.join(description.folder, "heads", str(n)) for n in range(description.n_heads)]
    heads += [files.join(description.folder, DETECTORS)] if regions_feature(description.settings) else []
    content = [(store.read(head), store.read_meta(head)) for head in heads]
    return store.fingerprint(content, description.concepts, description.settings.labels.exclusive, precision)


def _stamp_now(location: str) -> str | None:
    with suppress(PhotoError, InputError):
        return stamp(location)
    return None


class Kept(NamedTuple):
    concepts: list[str]
    #: By location: each photo's result for those concepts, and the key of the model that gave it.
    results: dict[str, Predicted]
    models: dict[str, str]

    def widened(self, predicted: Predicted) -> Predicted:
        """Give a result of the model no score for the concepts that it lacks."""
        if isinstance(verdict := predicted.result, str) or not (n := len(self.concepts) - len(verdict[0])):
            return predicted
        scores, decided = np.append(verdict[0], [np.nan] * n), np.append(verdict[1], [False] * n)
        return predicted._replace(result=verdict._replace(scores=scores, decided=decided))


class EarlierPredictions:
    def __init__(self, out: str | None, rows: Sequence[Row]) -> None:
        """Without a folder there are none. `rows` are the collection's, whose locations may hold a login."""
        self._out, self._rows = out or "", rows
        seen = read_seen(out) if out and all(map(OutputFolder(out).is_current, TABLES)) else []
        whole = {redact(row.location): row.location for row in rows} if seen else {}
        self._seen = [
            s._replace(row=replace(s.row, location=whole.get(at := s.row.location, at))) for s in seen
        ]

    def all_rows(self) -> list[Row]:
        """Put the earlier photos that have left the collection before its own. No path is used twice."""
        rows = self._rows
        locations, paths = {row.location for row in rows}, {row.path for row in rows}
        others = [row for row, _, _ in self._seen if row.location not in locations]
        return [*(replace(row, path=row.location) if row.path in paths else row for row in others), *rows]

    def _still_valid(self, description: ModelDescription, key: str) -> list[Seen]:
        """Select the results that nothing outdates, and those whose photos can no longer be read."""
        tags, by_vectors = (
            {row.location: row.tags for row in self._rows},
            description.settings.features_of(UserVectors),
        )
        if by_vectors:  # no stamp tells whether a vector has changed
            return [seen for seen in self._seen if seen.row.location not in tags]
        doubted = [seen.row.location for seen in self._seen if seen.row.location in tags or seen.model != key]
        with ThreadPoolExecutor(16) as pool:
            each = pool.map if any(map(files.is_url, doubted[:1])) else map
            stamps = dict(zip(doubted, each(_stamp_now, doubted), strict=True))
        return [
            seen
            for seen in self._seen
            if stamps.get(at := seen.row.location) is None
            or (stamps[at], tags.get(at), key) == (seen.stamp, seen.row.tags, seen.model)
        ]

    def keep(self, description: ModelDescription, key: str, run: str) -> Kept:
        """The concepts are the model's, and then those that only photos which are gone still have."""
        if not (kept := self._still_valid(description, key)):
            return Kept(description.concepts, {}, {})
        (paths, old_names, scores), skipped = read_scores(self._out, gaps=True), read_skipped(self._out)
        labels = {path: names for path, names, _ in read_annotations(self._out)}
        answers, places = Answers.replay(AnswerLog(run)), {path: row for row, path in enumerate(paths)}
        now = {name: name if name in description.concepts else answers.successor(name) for name in old_names}
        given = {now.get(name) for seen in kept for name in labels.get(seen.row.path, ())}
        concepts = description.concepts + sorted(filter(None, given.difference(description.concepts)))
        columns = np.full((len(paths), len(concepts)), np.nan)
        for old, name in enumerate(now.values()):
            if name in concepts:
                columns[:, concepts.index(name)] = np.fmax(columns[:, concepts.index(name)], scores[:, old])
        results, regions = {}, defaultdict[str, list[Region]](list)
        for path, region in read_regions(self._out):
            regions[path] += [region._replace(concept=name)] if (name := now.get(region.concept)) else []
        for row, then, _ in kept:
            if row.path in places:
                names = set(map(now.get, labels[row.path]))
                verdict = Verdict(
                    columns[places[row.path]],
                    np.array([name in names for name in concepts]),
                    regions[row.path],
                )
                results[row.location] = Predicted(verdict, then, row.exif)
            elif not skipped[row.path].startswith(PASSING):
                results[row.location] = Predicted(skipped[row.path], then, row.exif)
        return Kept(concepts, results, {row.location: model for row, _, model in kept if row.path in places})

    def are_of_other_model(self, key: str, kept: Kept) -> bool:
        """Tell whether any photo is done again for that reason."""
        return any(model != key and row.location not in kept.results for row, _, model in self._seen)
