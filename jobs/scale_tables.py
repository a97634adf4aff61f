"""Time the reading of ever longer tables, beside pandas reading the same cells as text.

    python -m jobs.scale_tables [--rows N]... [--form NAME]...

The tables are synthetic, with 12 concepts. Their photos are the empty members of a zip, 1,000 to a folder,
and listing it is part of the time. Each reading has a process of its own, whose growth in memory is given.
"""

import argparse
import multiprocessing
import random
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
import psutil

from htvw_dask.runtime.settings.schema import TableSettings
from htvw_dask.sources.reading import read_collection

CONCEPTS = [f"concept{number}" for number in range(12)]
#: Each form's header, and its row for a photo's folder, id and labels.
FORMS: dict[str, tuple[str, Callable[[str, str, list[str]], str]]] = {
    "plain": ("path,labels", lambda folder, name, labels: f"{folder}/{name}.jpg,{';'.join(labels)}"),
    "ids": (
        ",".join(["image", *CONCEPTS]),
        lambda _, name, labels: ",".join([name, *("01"[concept in labels] for concept in CONCEPTS)]),
    ),
}


def photos(n_rows: int) -> Iterator[tuple[str, str, list[str]]]:
    generator = random.Random(0)
    for number in range(n_rows):
        yield f"{number // 1000}", f"IMG_{number:07}", generator.sample(CONCEPTS, generator.randint(1, 3))


def measured(table: Path, peer: bool) -> tuple[int, float, float]:
    """Return the rows that were read, the CPU seconds and the megabytes."""
    before, start = psutil.Process().memory_info().rss, time.process_time()
    if peer:
        n_rows = len(pd.read_csv(table, dtype=str))
    else:
        found = read_collection(str(table), table=TableSettings(root="photos.zip"))
        n_rows = 0 if found.why_no_photos else sum(row.labelled for row in found.rows)
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return n_rows, time.process_time() - start, (peak - before) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", action="append", type=int)
    parser.add_argument("--form", action="append", choices=FORMS)
    args = parser.parse_args()
    print("| form | rows | CPU s | MB | time over pandas' |\n|---|---|---|---|---|")
    for n_rows in args.rows or (100_000, 1_000_000):
        with (
            tempfile.TemporaryDirectory() as home,
            multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
        ):
            with zipfile.ZipFile(Path(home, "photos.zip"), "w") as archive:
                for folder, name, _ in photos(n_rows):
                    archive.writestr(zipfile.ZipInfo(f"{folder}/{name}.jpg"), b"")
            for form in args.form or FORMS:
                (header, line), table = FORMS[form], Path(home, "table.csv")
                table.write_text("\n".join([header, *(line(*photo) for photo in photos(n_rows))]))
                ours, theirs = (pool.apply(measured, (table, peer)) for peer in (False, True))
                cells = (
                    form,
                    f"{ours[0]:,}",
                    f"{ours[1]:.1f}",
                    f"{ours[2]:,.0f}",
                    f"{ours[1] / theirs[1]:.0f}×",
                )
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
