"""Puts faults into each Python process that has this folder on its path. `Faults` in ../harness.py steers it.

An event is "read PATH", "write PATH", "rename PATH", "put URL" or "decode".
A rule is searched for in "ROLE EVENT".
"""

import ctypes
import io
import json
import multiprocessing
import os
import re
import signal
import sys
import time

import PIL.Image

FOLDER = os.environ["HTVW_FAULTS"]
ROLE = os.environ.get("HTVW_ROLE") or ("worker" if "-P" in sys.orig_argv else "client")
open_picture = PIL.Image.open


def strike(event):
    with open(f"{FOLDER}/rules.json") as stream:
        rules = json.load(stream)
    for name, (pattern, action) in rules.items():
        if not re.search(pattern, f"{ROLE} {event}"):
            continue
        if action == "hide":
            raise FileNotFoundError(2, "No such file or directory")
        try:  # the other actions happen once, in whichever process comes first
            os.symlink(str(os.getpid()), mark := f"{FOLDER}/{name}.struck")
        except FileExistsError:
            continue
        if action == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        while os.path.lexists(mark) and not os.path.exists(f"{FOLDER}/{name}.released"):
            time.sleep(0.05)


def on_event(name, arguments):
    if name == "os.rename" and str(arguments[0]).startswith(os.environ["HTVW_WATCHED"]):
        strike(f"rename {arguments[0]}")
    if name == "open" and isinstance(path := arguments[0], str):
        watched = path.startswith(os.environ["HTVW_WATCHED"]) and not path.startswith(FOLDER)
        if watched:
            strike(f"{'write' if arguments[2] & os.O_WRONLY else 'read'} {path}")


def decode(stream, *arguments, **options):
    if isinstance(stream, io.BytesIO):
        if stream.getvalue().endswith(b"CRASH"):
            with open(f"{FOLDER}/crashes", "a") as log:
                print(os.getpid(), file=log)
            ctypes.string_at(0)
        strike("decode")
    return open_picture(stream, *arguments, **options)


sys.addaudithook(on_event)
PIL.Image.open = decode
if "HTVW_WATCH_PUTS" in os.environ:
    from htvw_dask.runtime.storage import writing

    write = writing.write
    writing.write = lambda at, *arguments, **options: strike(f"put {at}") or write(at, *arguments, **options)
if "HTVW_NO_FORK" in os.environ:  # as on Windows and macOS
    SPAWN = multiprocessing.get_context("spawn")
    multiprocessing.get_context = lambda _=None: SPAWN
if ROLE == "scheduler":
    sys.modules["htvw_dask"] = None  # a scheduler must do without
