"""`status` and `clean`: what a run folder holds, and what in it nothing uses any more."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from rich.filesize import decimal

from htvw_dask.errors import InputError
from htvw_dask.learn.description import check_format, idle_models
from htvw_dask.runtime.cache import FOLDERS, latest
from htvw_dask.runtime.execution.progress import Journal, duration
from htvw_dask.runtime.storage import files, store, writing
from htvw_dask.runtime.storage.claim import Claim, claimed, claims
from htvw_dask.runtime.storage.outputs import OutputFolder
from htvw_dask.sources.answers.log import COPIES, AnswerLog
from htvw_dask.sources.answers.replay import Answers

_STAGE_OF = {kind: stage for stage, kinds in FOLDERS.items() for kind in kinds}


@dataclass
class Survey:
    description: dict[str, Any]  # run.json; empty until a run has finished
    claims: list[Claim]
    #: Bytes by stage, and of "model", "results" and "unused".
    sizes: Counter[str] = field(default_factory=Counter)
    n_objects: Counter[str] = field(default_factory=Counter)
    unused: list[str] = field(default_factory=list)  # files, relative to the run folder
    unfinished: bool = False  # whether the last run that started did not finish


def _description(folder: OutputFolder) -> dict[str, Any]:
    location = files.join(folder.location, "run.json")
    with suppress(OSError, json.JSONDecodeError, UnicodeError):
        check_format(files.read_json(location), location)
    if not (folder.is_run_folder() or claims(folder.location)):
        raise InputError(f"{folder.location} is no run folder; give the folder that `htvw run --out` named")
    with suppress(OSError, ValueError, KeyError, TypeError):
        description = files.read_json(location)
        return dict(description, store=set(description["store"]))
    return {}


def _owner(name: str, objects: dict[str, float]) -> str:
    """The finished object that a file belongs to, or ""."""
    while name and name not in objects:
        name = name.rpartition("/")[0]
    return name


def survey(run: str, now: float = 0) -> Survey:
    """The work of an unfinished run counts as used, because the same command will resume from it."""
    folder = OutputFolder(run)
    found, idle = Survey(_description(folder), claims(run)), idle_models(run, now)
    results = folder.names()
    answered = cache(
        lambda: {*Answers.replay(AnswerLog(run)).photos(), *latest(run, "index").get("copies", ())}
    )
    tree, used = (
        files.tree(run),
        {*found.description.get("store", ()), *latest(run, "index").get("store", ())},
    )
    finished = files.modified(tree["run.json"]) if found.description else -1
    objects = {
        name.removesuffix("/" + store.RECORD): files.modified(details)
        for name, details in tree.items()
        if name.startswith("store/") and name.endswith("/" + store.RECORD)
    }
    found.unfinished = "store/started/run" in objects
    for name, details in tree.items():
        top, *below = name.split("/")
        location = files.join(run, name)
        if not (writing.has_our_name(location) or folder.is_draft(location) or name in results):
            continue
        if top == "store":
            owner, part = _owner(name, objects), _STAGE_OF.get(below[0], "unused")
            pending = owner and found.unfinished and (objects[owner] >= finished or below[0] == "started")
            in_use = bool(pending or (owner and (below[0] == "latest" or "/".join(below[:2]) in used)))
        elif top == "model":
            part, in_use = "model", files.join(run, top, below[0]) not in idle
        elif top == COPIES and len(below) == 1:
            part, in_use = "results", below[0] in answered()
        elif not below:
            part, in_use = "results", True
        else:
            continue  # another run's folder, inside this one
        if writing.DRAFT.search(name) or not in_use:
            part = "unused"
            found.unused.append(name)
        found.sizes[part] += details["size"]
        found.n_objects[part] += name.endswith("/" + store.RECORD)
    return found


def _state(found: Survey) -> tuple[str, str]:
    """Give the state as a word for programs, and as a line for people."""
    for claim in found.claims:
        if (alive := claim.is_alive()) is not False:
            return "running", f"{'in use' if alive else 'claimed'} by {claim}"
    if found.description:
        photos = found.description["photos"]
        later = "; a later run is unfinished, and the same command resumes it" if found.unfinished else ""
        line = f"finished, {photos['scored']} photos scored and {photos['skipped']} skipped{later}"
        return "unfinished" if later else "finished", line
    if found.unfinished or found.claims or not found.n_objects["encode"]:
        return "unfinished", "unfinished; the same command resumes it"
    return "indexed", "indexed; nothing is learned yet"


def _progress_line(progress: dict[str, Any]) -> str:
    unit = "photos" if progress["photos"] else "tasks"
    rate = f", {progress['photos_a_second']:,} a second" if progress["photos_done"] else ""
    left = (
        f", about {duration(progress['seconds_left'])} left in this stage" if progress["seconds_left"] else ""
    )
    return f"{progress['stage']}: {progress[f'{unit}_done']:,} of {progress[unit]:,} {unit}{rate}{left}"


def status(run: str) -> tuple[str, dict[str, Any]]:
    """Describe a run folder as text, and as the fields of --json."""
    found = survey(folder := files.absolute(run))
    OutputFolder(folder).check_whole()
    (state, line), stages = _state(found), found.description.get("stages", {})
    live = next((claim.report() for claim in found.claims if claim.is_alive() is not False), {})
    progress, stages = live.get("progress"), live.get("stages", {} if state == "running" else stages)
    lines = [f"{run}: {line}", *([_progress_line(progress)] if progress and progress["stage"] else [])]
    lines.append(
        f"{'stage':<11}{'objects':>8}{'size':>10}  {'this' if state == 'running' else 'last finished'} run"
    )
    for part in (parts := (*FOLDERS, "model", "results", "unused")):
        note = "`htvw clean` drops this" if part == "unused" and found.unused and not found.claims else ""
        if stage := stages.get(part):
            note = "reused" if stage["reused"] else f"{stage['seconds']:.1f} s"
        if progress and progress["stage"] == part:
            note = "running"
        count = found.n_objects[part] if part in FOLDERS else ""
        lines.append(f"{part:<11}{count:>8}{decimal(found.sizes[part]):>10}  {note}".rstrip())
    fields = {"folder": folder, "state": state, "photos": found.description.get("photos"), "stages": stages}
    text = "\n".join([*lines, f"{'total':<19}{decimal(found.sizes.total()):>10}"])
    return text, fields | {"progress": progress, "bytes": {part: found.sizes[part] for part in parts}}


def drop_unused(claim: Claim) -> Survey:
    """Records go first, so that a clean that is cut short leaves no object that only seems whole."""
    found, folder = survey(claim.folder, claim.last_beat() or 0), OutputFolder(claim.folder)
    records = {name for name in found.unused if name.endswith("/" + store.RECORD)}
    for names in (records, set(found.unused) - records):
        writing.remove_below(claim.folder, names, lambda at: writing.has_our_name(at) or folder.is_draft(at))
    return found


def clean(run: str, *, verify: bool = False) -> str:
    run = files.absolute(run)
    _description(OutputFolder(run))
    with claimed(run, Journal().notice) as claim:
        n_damaged = store.drop_damaged(store.objects(files.join(run, "store"))) if verify else 0
        found = drop_unused(claim)
    damaged = f"; damaged objects: {n_damaged}" + ", which the next run computes again" * bool(n_damaged)
    return f"{decimal(found.sizes['unused'])} freed in {len(found.unused)} files{damaged * verify}"
