"""Find a pretrained model's files, download them once, and know them by their checksum.

No other code of htvw contacts a host that the user did not name.
"""

import hashlib
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from htvw_dask.errors import InputError
from htvw_dask.runtime.storage import writing

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # the Hub's client reads it when it is imported

#: The presets' models, each with the commit that is used where no revision is set, and its checksum.
PINNED = {
    "facebook/dinov2-small": (
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "0ac2da8776eef25c4e89aebd01c7be98e4fae338c4cee4e641afd175097323a4",
    ),
    "google/siglip2-base-patch16-224": (
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        "74ec77aa3363d6821cd8f912a4bd1bd28cf2b315fabdfb719c612e7eec92eebe",
    ),
}
#: The files that decide what a model makes of a photo, and those that it needs beside them to read words.
#: No others are fetched or read.
_PATTERNS = (
    "config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
)
_WORD_PATTERNS = "tokenizer.json", "tokenizer_config.json"
_NEEDED = "config.json", "model*.safetensors", "*processor_config.json"
#: The hash of a larger file is remembered on disk, since every search would wait for it.
LARGE_BYTES = 2**28


class UnavailableError(InputError):
    """A model is not on this machine, and cannot be fetched."""


def first_line(error: Exception) -> str:
    return next((line for line in str(error).splitlines() if line.strip()), type(error).__name__)


def cache_folder(*parts: str) -> Path:
    """Name a place of our own in Hugging Face's cache."""
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "htvw", *parts)


def files_in(folder: Path) -> list[Path]:
    return sorted(path for pattern in (*_PATTERNS, *_WORD_PATTERNS) for path in folder.glob(pattern))


def _lacking(folder: Path) -> list[str]:
    return [pattern for pattern in _NEEDED if not any(folder.glob(pattern))]


@lru_cache
def _digest(path: Path, size: int, changed: int) -> bytes:
    """Hash a file once, for as long as its size and time stay."""
    note = cache_folder("hashes", hashlib.sha256(repr((path, size, changed)).encode()).hexdigest())
    if size > LARGE_BYTES and note.is_file() and len(remembered := note.read_bytes()) == 32:
        return remembered
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").digest()
    with suppress(OSError, InputError):
        if size > LARGE_BYTES:
            writing.write(str(note), digest)
    return digest


def checksum_of(folder: Path) -> str:
    total = hashlib.sha256()
    for path in sorted(path for pattern in _PATTERNS for path in folder.glob(pattern)):
        total.update(path.name.encode() + _digest(path, (stat := path.stat()).st_size, stat.st_ctime_ns))
    return total.hexdigest()


def _cached(name: str, revision: str | None) -> Path | None:
    """A download that was cut short counts as none."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json", revision=revision)
    if not isinstance(config, str) or _lacking(folder := Path(config).parent):
        return None
    reads_words = name in PINNED and "text_config" in Path(config).read_text()
    return None if reads_words and not all((folder / file).exists() for file in _WORD_PATTERNS) else folder


def _download(name: str, revision: str | None) -> Path:
    """`snapshot_download` would hang on a silent proxy, so a request with a time limit goes first."""
    from huggingface_hub import HfApi, constants, snapshot_download

    HfApi().model_info(name, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    return Path(snapshot_download(name, revision=revision, allow_patterns=[*_PATTERNS, *_WORD_PATTERNS]))


def _from_hub(name: str, revision: str | None) -> Path:
    commit, checksum = PINNED.get(name, (None, None))
    try:
        folder = _cached(name, revision or commit) or _download(name, revision or commit)
    except Exception as error:  # the Hub's client and its HTTP library raise many types
        raise UnavailableError(
            f"cannot get the model {name} from the Hugging Face Hub ({first_line(error)}); copy it into a "
            "folder and add --set pretrained.model=FOLDER, or work without a model: --config classic"
        ) from error
    if folder.name == commit and checksum_of(folder) != checksum:
        raise InputError(
            f"the model {name} fails its checksum; delete {folder.parents[1]} to download it again"
        )
    return folder


def find(model: str, revision: str | None) -> tuple[Path, str, str | None]:
    """Return a model's folder, with its name and commit, or else with its absolute path."""
    if (folder := Path(os.path.abspath(os.path.expanduser(model)))).is_dir():
        if revision:
            raise InputError(f"pretrained.revision is for a model on the Hub, and {folder} is a folder")
        model = str(folder)
    elif model.startswith(("/", ".", "~")) or "://" in model:
        raise UnavailableError(f"the model's folder {model} is not on this machine; copy it, or name another")
    else:
        revision = (folder := _from_hub(model, revision)).name
    if lacking := _lacking(folder):
        raise InputError(
            f"the model {model} has no {lacking[0]}; it must be a vision model and its image processor, "
            "as transformers' save_pretrained writes them"
        )
    return folder, model, revision
