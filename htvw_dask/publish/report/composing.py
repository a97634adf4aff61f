"""Choose what the report shows, and have the workers draw it."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from htvw_dask.index.embed import Embedding
from htvw_dask.index.photos import Index
from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.train.labels import Training
from htvw_dask.methods.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from htvw_dask.publish.annotate.found_places import FoundPlaces
from htvw_dask.publish.annotate.scores import Annotated
from htvw_dask.publish.report.content import Cell, Concept, Map, Measured, Report, Tile
from htvw_dask.publish.report.drawing import draw_map, draw_words
from htvw_dask.publish.report.mosaic import grid_shape
from htvw_dask.publish.report.pictures import outlined_webp
from htvw_dask.publish.report.quality import MIN_EXAMPLES, Quality, assess
from htvw_dask.publish.report.suggestions import Suggestions, finds_and_misses
from htvw_dask.publish.report.thumbnails import make_thumbnails, read_thumbnails
from htvw_dask.runtime.execution.tasks import PhotoFile
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage.matrix import Matrix, Views
from htvw_dask.sources.details import Details
from htvw_dask.sources.labels import label_matrix
from htvw_dask.sources.rows import fold

#: A thumbnail's size, and how many of ordinary photos fit on the page. The second is for many concepts.
LARGE, SMALL = (176, 1600), (112, 3600)
MANY_CONCEPTS = 100
#: The most finds that are shown of one concept. Its other galleries get half as many places.
MAX_GALLERY = 12
MAX_GROUPS = 36


@dataclass
class _Rows:
    """What is known of the scored rows."""

    annotated: Annotated
    photos: Array  # (n_rows,): a number for each distinct picture, by rising hash
    is_test: Array  # (n_rows,)
    trained: Array  # the rows that were trained on
    given: Array  # their labels as the user gave them
    truth: Array  # the labels of the test rows
    judged: dict[str, list[int]]  # by folded concept

    def labels(self, concept: int) -> Array:
        labels = np.full(len(self.photos), UNKNOWN, np.int8)
        labels[self.trained] = self.given[:, concept]
        return labels

    def judged_for(self, concept: int) -> list[int]:
        return self.judged.get(fold(self.annotated.concepts[concept]), [])

    def quality(self, concept: int) -> Quality:
        """On the test photos if they hold more of the concept, else out of fold.

        Judged photos were picked by their score and are no fair sample. They count only for want of others.
        """
        taught, truth = self.given[:, concept], self.truth[:, concept]
        fair = np.where(np.isin(self.trained, self.judged_for(concept)), UNKNOWN, taught)
        if min((fair == POSITIVE).sum(), (fair == NEGATIVE).sum()) >= MIN_EXAMPLES:
            taught = fair
        on_test = bool((truth == POSITIVE).sum() >= (taught == POSITIVE).sum())
        rows, labels = (self.is_test, truth) if on_test else (self.trained, taught)
        scores, decisions = self.annotated.scores[rows, concept], self.annotated.decisions[rows, concept]
        return assess(scores, decisions, labels, on_test=on_test)

    def suggest(self, concept: int, count: int) -> Suggestions:
        """Choose photos to show, leaving out the judged ones and their exact copies."""
        annotated, photos, settled = self.annotated, self.photos, np.zeros(len(self.photos), bool)
        settled[photos[self.judged_for(concept)]] = settled[photos[self.labels(concept) != UNKNOWN]] = True
        scores, predicted = annotated.scores[:, concept], annotated.predicted[:, concept]
        doubted = [doubt.row for doubt in annotated.doubts if doubt.concept == concept][: -(-count // 2)]
        return Suggestions(*finds_and_misses(scores, predicted, ~settled[photos], photos, count), doubted)

    def concepts_of(self, row: int) -> list[int]:
        given = (self.given[self.trained == row] == POSITIVE).any(axis=0)
        return list(np.flatnonzero(self.annotated.predicted[row] | given).tolist())


def _rows_to_report(settings: Settings, index: Index, training: Training, annotated: Annotated) -> _Rows:
    rows, concepts, missing = annotated.rows, annotated.concepts, settings.labels.missing
    digests, place = index.items.digests, training.of_row[annotated.numbers]
    of_item = np.cumsum(np.append(False, digests[1:] != digests[:-1]))
    trained, judged = np.flatnonzero(place >= 0), defaultdict(list)
    for number in np.flatnonzero(rows.where(lambda row: row.judged)).tolist():
        for name in rows[number].judged:
            judged[name].append(number)
    return _Rows(
        annotated,
        np.unique(of_item[index.items.of_row[annotated.numbers]], return_inverse=True)[1],
        rows.is_test,
        trained,
        label_matrix(rows[trained], concepts, missing),
        label_matrix(rows[rows.is_test], concepts, missing),
        judged,
    )


def _map_sources(settings: Settings, views: Views, embedding: Embedding) -> list[tuple[Matrix, float]]:
    """The eigenmaps, or without a graph the features. Tags would only set the untagged photos apart."""
    names = [name for name in views if not settings.needs_tags(name)] or list(views)
    sources = {
        name: embedding.views[terms[0].source] for name, terms in embedding.candidates.items()
    } or views
    return [(sources[name][-1], settings.features[name].weight) for name in names]


def _measured(annotated: Annotated) -> dict[str, Measured]:
    """The page is made to be sent, so of the user's columns only `group` is shown."""
    if not (surveys := {name: each for name, each in annotated.surveys.items() if each.measurement.measured}):
        return {}
    details = Details(annotated.rows)
    groupings = {by: details.grouped(by) for by in ("folder", "month", *({"group"} & set(details.columns)))}
    return {
        name: Measured(
            survey.measurement,
            sum(survey.sample.frames.values()),
            int(np.count_nonzero(survey.units.strata)),
            {by: survey.counts(each) for by, each in groupings.items() if 1 < len(each.names) <= MAX_GROUPS},
        )
        for name, survey in surveys.items()
    }


def compose_report(
    run: OpenedRun,
    training: Training,
    annotated: Annotated,
    found: FoundPlaces,
    views: Views,
    embedding: Embedding,
) -> Report:
    known, rows, names = (
        _rows_to_report(run.settings, run.index, training, annotated),
        annotated.rows,
        annotated.concepts,
    )
    items = run.index.items.of_row[annotated.numbers]
    size, n_tiles = SMALL if len(names) > MANY_CONCEPTS else LARGE
    count = min(max(round(n_tiles / len(names) / 2), 1), MAX_GALLERY)
    suggested = [known.suggest(c, count if 2 * c < n_tiles else 0) for c in range(len(names))]

    def photo(row: int) -> PhotoFile:
        return PhotoFile(rows[row].location, run.index.items.digests[items[row]].decode())

    by_item = np.argsort(items, kind="stable")
    sample = by_item[np.unique(known.photos[by_item], return_index=True)[1]]  # by hash, so as if at random
    is_lasting = run.index.items.is_settled[items[sample]] | known.is_test[sample]
    sample = sample[np.argsort(~is_lasting, kind="stable")]
    n_rows, n_columns = grid_shape(len(sample))
    mapped = sample[: n_rows * n_columns]
    shown = [*mapped, *(row for galleries in suggested for gallery in galleries for row in gallery)]
    places = make_thumbnails(
        run.cache, run.settings, {file.digest: file.location for file in map(photo, shown)}, size
    )
    thumbnails = read_thumbnails(places)

    concepts, by_sample = [], _measured(annotated)
    for c, (name, galleries) in enumerate(zip(names, suggested, strict=True)):
        labels = known.labels(c)
        shown_labels = labels.copy()
        for doubt in (doubt for doubt in annotated.doubts if doubt.concept == c):
            shown_labels[doubt.row] = doubt.is_positive
        tiles = {
            kind: [
                Tile(
                    rows[row].path,
                    float(annotated.scores[row, c]),
                    shown_labels[row],
                    outlined_webp(thumbnails.get(photo(row).digest, b""), found.boxes(row, c)[:, 1:]),
                )
                for row in gallery
            ]
            for kind, gallery in galleries._asdict().items()
        }
        finds = annotated.metrics["archive"]["per_concept"][name]
        stated = (
            finds["found"],
            finds["checked"],
            tuple(finds["precision_range"]),
            finds["guess"],
            finds["advice"],
        )
        concepts.append(
            Concept(
                name, int((labels == POSITIVE).sum()), *stated, known.quality(c), tiles, by_sample.get(name)
            )
        )

    photos, mosaic = [photo(row) for row in mapped], None
    if len(photos) > 1 and any(file.digest in places for file in photos):
        digests = [file.digest for file in photos]
        picture, order = draw_map(
            run.cache, items[mapped], digests, places, _map_sources(run.settings, views, embedding)
        )
        cells = [Cell(rows[row].path, known.concepts_of(row)) for row in mapped[order]]
        mosaic = Map(picture, n_columns, cells, bool(embedding.views))
    is_fair = 2 * sum(each.is_fair or each.method.name == "classes" for each in annotated.posteriors) > len(
        names
    )
    measured = annotated.metrics.get("test") or (is_fair and annotated.metrics["cross_validation"])
    return Report(
        folder=run.folder,
        concepts=concepts,
        map=mosaic,
        words=draw_words(run, photos),
        n_labelled=int(
            np.count_nonzero(
                (known.given == POSITIVE).any(axis=1) | rows[known.trained].where(lambda row: row.listed)
            )
        ),
        n_judgements=sum(map(len, known.judged.values())),
        n_annotated=int(annotated.predicted.any(axis=1).sum()),
        is_fair_sample=is_fair,
        classes=measured if measured and "confusion" in measured else None,
    )
