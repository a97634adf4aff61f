"""Keep the answers with their photos and their concepts, as a collection changes from one index to the next.

What is found is written into the log of answers, since a later job could no longer see it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from htvw_dask.errors import DamagedError
from htvw_dask.index.lookup import RowFinder
from htvw_dask.index.photos import SIGNATURE, Index
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.sources.answers.log import AnswerLog, Change, Identify, Rename
from htvw_dask.sources.answers.replay import Answers, Taught
from htvw_dask.sources.rows import fold

#: The same pixels give unit vectors that lie no further apart than this, on any processor.
MAX_DISTANCE = 0.01


def _look_alike(earlier: Index, old_row: int, found: Index, row: int) -> bool:
    """Compare the features of two photos with one signature. Where all were fitted anew, the path decides."""
    features = [
        (earlier.matrices[name].take(earlier.items.of_row[[old_row]]), matrix.take(found.items.of_row[[row]]))
        for name, matrix in found.matrices.items()
        if name != SIGNATURE and name in earlier.matrices and earlier.matrices[name].n_dims == matrix.n_dims
        if earlier.vocabularies.get(name) == found.vocabularies.get(name)
        if earlier.networks.get(name) == found.networks.get(name)
    ]
    if not features:
        return bool(earlier.rows[old_row].path == found.rows[row].path)
    return all(np.linalg.norm(old - new) <= MAX_DISTANCE for old, new in features)


def _with_same_pixels(earlier: Index, found: Index, lost: Mapping[str, int]) -> Iterator[tuple[str, int]]:
    """Find rows of the earlier index again, whose files were rewritten in a way that no key sees through."""
    before = earlier.signatures[earlier.items.of_row[list(lost.values())]]
    now = np.append(found.signatures, np.uint64(0))[found.items.of_row]
    for (identity, old_row), signature in zip(lost.items(), before, strict=True):
        for row in np.flatnonzero(now == signature).tolist() if signature else ():
            if _look_alike(earlier, old_row, found, row):
                yield identity, row
                break


def _identified(answers: Answers, earlier: Index | None, found: Index) -> list[Identify]:
    """Answers of version 1, and the index of their time, know only the hash of a file."""
    finder = RowFinder(found)
    rows = {identity: rows[0] for identity in answers.photos() if (rows := finder.rows_with(identity))}
    if earlier and SIGNATURE in found.matrices and (missing := answers.photos().keys() - rows.keys()):
        before = RowFinder(earlier)
        if lost := {identity: old[0] for identity in sorted(missing) if (old := before.rows_with(identity))}:
            with suppress(DamagedError):
                rows |= _with_same_pixels(earlier, found, lost)
    pictures = {identity: finder.picture(row) for identity, row in rows.items()}
    return [Identify(photo=old, picture=new) for old, new in pictures.items() if new not in ("", old)]


def _examples(index: Index) -> dict[str, set[bytes]]:
    """Give the digests of the photos that the collection labels with each name."""
    usable, examples = index.usable_rows(), defaultdict(set)
    rows = usable[index.rows.where(lambda row: row.listed and row.positives)[usable]]
    for row, digest in zip(
        index.rows[rows].labels(), index.items.digests[index.items.of_row[rows]], strict=True
    ):
        for name in row.positives:
            if not row.judged or fold(name) not in row.judged:
                examples[name].add(digest)
    return examples


def _relabelled(earlier: Index, found: Index) -> dict[str, str]:
    """Find each folded label that all its examples have lost, and the one that most of them have gained."""
    before, after = {fold(name): of for name, of in _examples(earlier).items()}, _examples(found)
    now = {fold(name): of for name, of in after.items()}
    return {
        old: new
        for old, photos in before.items()
        if photos.isdisjoint(now.get(old, ()))
        for new, holding in after.items()
        if 2 * len((photos & holding).difference(before.get(fold(new), ()))) > len(photos)
    }


def _renamed(journal: Journal, answers: Answers, earlier: Index, found: Index) -> Iterator[Rename]:
    """A concept follows its class folder. It keeps a name that a review gave it."""
    relabelled, labels = _relabelled(earlier, found), set(map(fold, _examples(earlier)))
    taken = labels - relabelled.keys()
    moves: dict[Taught, dict[str, str]] = defaultdict(dict)
    for old, new in relabelled.items():
        if (concept := answers.fed_by(old)) is None:
            continue
        owner = None if fold(new) in relabelled else answers.fed_by(new)
        if owner is concept or (owner is None and fold(new) not in taken):
            taken.add(fold(new))
            moves[concept][old] = new
        else:
            journal.notice(
                f"the examples of {concept.name!r} are now labelled {new!r}, which is another concept; "
                "if the two are one, merge them in a review"
            )
    for concept, moved in moves.items():
        name = moved.get(fold(concept.name), concept.name)
        sources = sorted((concept.sources - moved.keys()).union(map(fold, moved.values())))
        yield Rename(
            id=concept.id, concept=concept.name, to=None if concept.is_removed else name, sources=sources
        )
        if name != concept.name:
            journal.notice(f"{concept.name!r} is now called {name!r}, and keeps its answers")


def follow_changes(journal: Journal, folder: str, earlier: Index | None, found: Index) -> Answers:
    """`found` has only its pixel features yet."""
    if not (answers := Answers.replay(log := AnswerLog(folder))).key:
        return answers
    changes: list[Change] = [*_identified(answers, earlier, found)]
    if changes := changes + list(_renamed(journal, answers, earlier, found) if earlier else ()):
        log.append(changes)
    return Answers.replay(log)
