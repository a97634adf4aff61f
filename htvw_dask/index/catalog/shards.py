"""List a corpus's shards on the workers, and remember each for as long as its stamp stays."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from htvw_dask.errors import InputError
from htvw_dask.redaction import redact
from htvw_dask.runtime.cache import Cache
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


def _list(url: str, shard: Shard) -> None:
    table, damage = list_shard(shard)
    store.write(url, {"rows": as_array(table)}, {"damage": redact(damage)})


def list_shards(cache: Cache, shards: Sequence[Shard]) -> Iterator[Listed]:
    with ThreadPoolExecutor(16) as pool, cache.journal.stage("catalog"):
        stamps = pool.map(_stamp, shards)
        calls = [
            (cache.url("shards", redact(each.location), stamp, *each[1:]), each)
            for each, stamp in zip(shards, stamps, strict=True)
        ]
        cache.runner.require(photos=[shard.location for shard in shards])
        metas = cache.ensure(_list, calls)
    for (url, _), meta in zip(calls, metas, strict=True):
        yield as_table(store.read(url)["rows"]), meta["damage"]
