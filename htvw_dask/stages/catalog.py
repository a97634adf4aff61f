"""Catalog: hash each photo's bytes, so that all later work is keyed by content."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from htvw_dask.errors import PhotoError
from htvw_dask.io import photos, store
from htvw_dask.io.rows import Row
from htvw_dask.stages.job import Job, batches
from htvw_dask.tasks import Task


@dataclass
class Catalog:
    rows: list[Row]
    digests: list[str]  # by row; "" where the file could not be read
    reasons: list[str]  # by row; why not

    @cached_property
    def locations(self) -> dict[str, str]:
        """Where each distinct photo can be read, by rising hash."""
        pairs = zip(self.digests, self.rows, strict=True)
        return dict(sorted((digest, row.location) for digest, row in pairs if digest))

    def in_split(self, *splits: str) -> set[str]:
        return {
            digest
            for digest, row in zip(self.digests, self.rows, strict=True)
            if digest and row.split in splits
        }


def _hash(entries: Sequence[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    """From (location, remembered stamp, remembered hash) to (stamp, hash, reason)."""
    results = []
    for location, old_stamp, old_digest in entries:
        try:
            stamp = photos.stamp(location)
            digest = old_digest if stamp == old_stamp else photos.digest_of(photos.read_photo(location))
            results.append((stamp, digest, ""))
        except PhotoError as error:
            results.append(("", "", str(error)))
    return results


def catalog(job: Job, rows: list[Row]) -> Catalog:
    url = job.url("hashes")
    remembered = store.find(url) or {}
    entries = [
        (location, *remembered.get(location, ("", ""))) for location in sorted({r.location for r in rows})
    ]
    size = min(max(len(entries) // 16, 64), 2048)
    hashed = [
        entry for part in job.runner.run([Task(_hash, b) for b in batches(entries, size)]) for entry in part
    ]
    found = {location: result for (location, _, _), result in zip(entries, hashed, strict=True)}
    # A photo that a worker misses and the client sees is the worker's fault.
    if missed := [location for location, (_, digest, _) in found.items() if not digest]:
        job.runner.require(photos=missed)
    known = {location: [stamp, digest] for location, (stamp, digest, _) in found.items() if digest}
    if known != remembered:
        job.journal.worked()
        store.write(url, {}, known)

    result = Catalog(rows, [found[row.location][1] for row in rows], [found[row.location][2] for row in rows])
    if n_copies := sum(count - 1 for digest, count in Counter(result.digests).items() if digest):
        job.journal.notice(f"rows that are exact copies of another: {n_copies}; copies share a fold")
    if across := result.in_split("test") & result.in_split("train"):
        example = min(row.path for row, digest in zip(rows, result.digests, strict=True) if digest in across)
        job.journal.notice(
            f"photos in both the train and the test split: {len(across)}, such as {example}; "
            "they flatter the test figures"
        )
    return result
