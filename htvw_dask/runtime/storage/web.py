"""Fetch a file from a web server with one request, through fsspec's session and its configuration."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any

from fsspec.asyn import sync

from htvw_dask.runtime.storage import files
from htvw_dask.runtime.storage.retry import with_retries


def web_stamp(size: int | None, headers: Mapping[str, Any]) -> str:
    """A file with neither a tag nor a date may differ at any time."""
    return (
        f"{size}  {headers['ETag']}  "
        if "ETag" in headers
        else f"{size} {headers.get('Last-Modified') or uuid.uuid4()}"
    )


def _unless_still(stamp: str) -> dict[str, str]:
    validator = stamp.partition(" ")[2]
    if validator.startswith(" "):
        return {"If-None-Match": validator.strip()}
    return {"If-Modified-Since": validator} if validator.endswith("GMT") else {}


async def _get(
    fs: Any, url: str, known: str, check: Callable[[bytearray, int], None]
) -> tuple[str, bytes | None]:
    options, data = dict(fs.kwargs), bytearray()
    options["headers"] = options.get("headers", {}) | _unless_still(known)
    async with (await fs.set_session()).get(fs.encode_url(url), **options) as response:
        response.raise_for_status()
        if response.status == 304:
            return known, None
        async for piece in response.content.iter_any():
            data += piece
            check(data, max(len(data), response.content_length or 0))
        return web_stamp(response.content_length, response.headers), bytes(data)


def download(url: str, known: str, check: Callable[[bytearray, int], None]) -> tuple[str, bytes | None]:
    """Give a file's stamp, and its bytes unless the stamp is the `known` one.

    `check` is given the bytes so far and the least size of all, and may raise.
    """
    fs = files.outer_filesystem(url)[0].unwrapped
    return with_retries(lambda _: sync(fs.loop, _get, fs, url, known, check), url)
