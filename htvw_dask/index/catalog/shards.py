"""List a corpus's shards on the workers, and remember each for as long as its stamp stays."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from htvw_dask.errors import InputError
from htvw_dask.redaction import redact
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.execution.tasks import PhotoFile, PhotoTask
from htvw_dask.runtime.storage import files, store
from htvw_dask.sources.corpus.shards import Listed, Shard, list_shard
from htvw_dask.sources.images.photos import stamp_of
from htvw_dask.sources.text_columns import as_array, as_table


def _stamp(shard: Shard) -> str:
    fs, path = files.outer_filesystem(shard.location)
    try:
        return stamp_of(fs.info(path))
    except FileNotFoundError:
        raise InputError(f"{shard.location}: no such shard") from None


def _list(file: Sequence[PhotoFile], url: str, shard: Shard) -> list[str]:
    """The shard stands for its photos. If a header in it crashes the decoder, that is left to extract."""
    table, damage = list_shard(shard, with_exif=not file[0].reason)
    store.write(url, {"rows": as_array(table)}, {"damage": redact(damage)})
    return []


def list_shards(cache: Cache, shards: Sequence[Shard]) -> Iterator[Listed]:
    with ThreadPoolExecutor(16) as pool, cache.journal.stage("catalog"):
        stamped = zip(shards, pool.map(_stamp, shards), strict=True)
        urls = [cache.url("shards", redact(each.location), stamp, *each[1:]) for each, stamp in stamped]
        tasks = [
            PhotoTask(_list, [PhotoFile(shard.location)], url, shard)
            for shard, url, meta in zip(shards, urls, store.find_all(urls), strict=True)
            if meta is None
        ]
        cache.runner.require(photos=[shard.location for shard in shards])
        cache.compute(tasks, len(tasks))
    for url in urls:
        yield as_table(store.read(url)["rows"]), store.read_meta(url)["damage"]
