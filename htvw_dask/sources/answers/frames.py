"""A sampling frame: the photos that a sample is drawn from, each with its stratum.

It is a file of rising uint64 ids and then one byte for each, in answers/frames/, named by its checksum.
"""

import hashlib
from contextlib import suppress

import numpy as np

from htvw_dask.errors import InputError
from htvw_dask.methods.arrays import Array
from htvw_dask.runtime.storage import files, writing
from htvw_dask.sources.answers.log import FOLDER


def packed(ids: Array, strata: Array) -> bytes:
    return ids.astype("<u8").tobytes() + strata.astype(np.uint8).tobytes()


def name_of(frame: bytes) -> str:
    return hashlib.sha256(frame).hexdigest()[:24]


def write_frame(run_folder: str, frame: bytes) -> None:
    if not files.exists(location := files.join(run_folder, FOLDER, "frames", name_of(frame))):
        writing.write(location, frame, durable=True)


def read_frame(run_folder: str, name: str) -> tuple[Array, Array]:
    with suppress(FileNotFoundError):
        if name_of(frame := files.read_bytes(files.join(run_folder, FOLDER, "frames", name))) == name:
            return np.frombuffer(frame, "<u8", len(frame) // 9), np.frombuffer(frame, "u1")[
                -(len(frame) // 9) :
            ]
    raise InputError(
        f"{files.join(run_folder, FOLDER, 'frames', name)} says how a sample was drawn, and is missing or "
        "damaged; restore it, or give the sample up with `restart_sample`"
    )
