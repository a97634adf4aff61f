"""What the commands print: a summary for people, or one JSON object for programs."""

import json
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import median
from typing import TYPE_CHECKING, Any

from htvw_dask.publish.report.grades import in_percent
from htvw_dask.redaction import redact, redact_all
from htvw_dask.sources.rows import named_few

if TYPE_CHECKING:
    import pandas as pd

    from htvw_dask.publish.result import Result

_MEASURES = {"map": "mAP", "miap": "MiAP", "gmiap": "GMiAP", "f_ex": "F-ex", "accuracy": "accuracy"}
_MAX_LISTED, _WIDE = 30, 0.3


def _figures(metrics: Mapping[str, Any]) -> str:
    return "  ".join(f"{name} {metrics[key]:.3f}" for key, name in _MEASURES.items() if key in metrics)


def _print_finds(per_concept: Mapping[str, Any]) -> None:
    """List the concepts with the most finds, each with the range of its precision."""
    names = sorted(sorted(per_concept, key=lambda name: -per_concept[name]["found"])[:_MAX_LISTED])
    width, advised = max(map(len, names)), defaultdict(list)
    for name in names:
        entry = per_concept[name]
        checked = f"({entry['checked']:,} checked)" if entry["checked"] else ""
        basis = "(measured)" if entry.get("measured") else "at a guess" if entry["guess"] else checked
        right = f", {in_percent(*entry['precision_range'])} of them right {basis}" if entry["found"] else ""
        if entry.get("measured"):
            right += f"; {in_percent(*entry['recall_range'])} of all that show it"
            right += "; out of date, since photos were added" * bool(entry["n_out_of_date"])
        print(f"  {name:<{width}}  {entry['found']:>6,} found{right}".rstrip())
    if len(per_concept) > len(names):
        print(f"  and {len(per_concept) - len(names)} more concepts, in metrics.json")
    for name, entry in per_concept.items():
        advised[entry["advice"]].append(name)
    for text in filter(None, advised):
        print(f"{named_few(advised[text])}: {text}")
    ranges = [(entry["guess"], *entry["precision_range"]) for entry in per_concept.values() if entry["found"]]
    if any(is_guess or high - low > _WIDE for is_guess, low, high in ranges):
        print("to improve a concept, and to measure what it missed, answer for its photos in `htvw review`")


def _suggest_a_model(result: "Result") -> None:
    """Lead a weak run without a pretrained model to the default."""
    from htvw_dask.runtime.storage import files

    lows = [entry["precision_range"][0] for entry in result.metrics["archive"]["per_concept"].values()]
    if median(lows) < 0.5 and "pretrained" not in files.read_json(files.join(result.folder, "run.json")):
        print("a pretrained model is far more accurate: add --config default")


def _print_size(run: str) -> None:
    from rich.filesize import decimal

    from htvw_dask.api.upkeep import survey

    sizes = survey(run).sizes
    freed = decimal(sizes["unused"]) if sizes["unused"] else "nothing"
    print(f"size: {decimal(sizes.total())}, of which `htvw clean` would free {freed}")


def print_json(fields: Mapping[str, Any], *, ok: bool = True) -> None:
    print(json.dumps(redact_all({"ok": ok, **fields})))


def summarise(result: "Result", *, as_json: bool = False) -> None:
    """Sum up a run, a prediction, or an index, which has neither concepts nor metrics."""
    if as_json:
        print_json(asdict(result))
        return
    folder = redact(result.folder)
    if has_results := bool(result.concepts or result.metrics):
        skipped = f"{result.n_skipped} skipped" + (" (see photos.csv)" if result.n_skipped else "")
        kept = f"; {result.n_kept} kept from before" if result.n_kept else ""
        print(f"{result.n_scored} photos scored for {len(result.concepts)} concepts, {skipped}{kept}")
    else:
        print(f"{result.n_scored} photos indexed, {result.n_skipped} skipped")
    for line in result.left_out:
        print(f"left out: {redact(line)}")
    if result.metrics and result.concepts:
        _print_finds(result.metrics["archive"]["per_concept"])
        _suggest_a_model(result)
    for key, name in (("cross_validation", "cross-validation"), ("test", "test")):
        if result.metrics.get(key):
            remark = "  (among the labelled photos only)" if key == "cross_validation" else ""
            print(f"{name + ':':<18}{_figures(result.metrics[key])}{remark}")
    print(f"{'results' if has_results else 'index'}: {folder}")
    if result.metrics or not result.concepts:
        _print_size(result.folder)
    if result.metrics:
        print(f"report: {folder}/report.html")
    if not result.concepts:
        print(f"To teach it your concepts: {shlex.join(['htvw', 'review', folder])}")


def print_matches(matches: Sequence[tuple[str, float]], *, as_json: bool, **fields: Any) -> None:
    if as_json:
        print_json({"matches": [{"path": path, "similarity": value} for path, value in matches], **fields})
        return
    for path, value in matches:
        print(f"{value:.3f}\t{path}")


def print_counts(counts: "pd.DataFrame", *, as_json: bool) -> None:
    if as_json:
        print_json({"counts": counts.astype(object).where(counts.notna(), None).to_dict("records")})
        return
    if counts.empty:
        print("There is no concept to count yet; teach one in `htvw review`.")
        return
    shown = counts.drop(columns=["measured", "out_of_date"]).replace("", "(unknown)")
    print(redact(shown.to_string(index=False, na_rep="-", float_format="{:.0f}".format)))
    print("The true count lies between low and high, with 95% confidence. It includes the given labels.")
    notes = {
        "not measured, so only their labels are counted": ~counts.measured,
        "out of date, since photos were added": counts.out_of_date,
    }
    for note, marks in notes.items():
        if names := list(counts.concept[marks].unique()):
            print(f"{note}: {named_few(names)}; see Measure in `htvw review`")


def print_evaluation(metrics: Mapping[str, Any]) -> None:
    print(f"{metrics['photos']} photos: {_figures(metrics)}")
    width = max(map(len, metrics["per_concept"]))
    for concept, measured in metrics["per_concept"].items():
        figures = f"AP {measured['ap']:.3f}  F1 {measured['f1']:.3f}  {measured['positives']} positives"
        print(f"  {concept:<{width}}  {figures}")
    if metrics["photos_without_scores"]:
        print(f"labelled photos without scores, left out: {metrics['photos_without_scores']}")
    if metrics["concepts_without_scores"]:
        print(f"concepts without scores, left out: {', '.join(metrics['concepts_without_scores'])}")
