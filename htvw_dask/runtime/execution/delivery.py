"""Send files from the client to a worker that has no other way to them."""

import asyncio
import os
import uuid
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from distributed import Client

from htvw_dask.runtime.execution.tasks import LackingError
from htvw_dask.runtime.storage import writing

PIECE_BYTES = 2**24


async def _append(draft: str, piece: bytes) -> None:
    await asyncio.to_thread(writing.append, draft, piece)


def _finish(drafts: dict[str, str]) -> None:
    """The folder is named by its files' checksum, so whatever has one of their names is an earlier copy."""
    for draft, target in drafts.items():
        writing.move(draft, target, os.path.isfile)


def deliver(client: Client, lack: LackingError, paths: Sequence[Path]) -> None:
    """The largest file appears last. A worker that leaves meanwhile needs none."""
    on_worker, drafts = partial(client.run, workers=[lack.worker], on_error="return"), {}
    for path in sorted(paths, key=lambda path: path.stat().st_size):
        target = f"{lack.folder}/{path.name}"
        drafts[draft := f"{target}.{uuid.uuid4().hex[:8]}.partial"] = target
        with path.open("rb") as stream:
            for piece in iter(partial(stream.read, PIECE_BYTES), b""):
                if any(on_worker(_append, draft, piece).values()):
                    return
    on_worker(_finish, drafts)
