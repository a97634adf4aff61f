"""Time the review page from a page of answers to the next questions, on synthetic vectors.

    python -m jobs.review_speed FOLDER [--photos N] [--dims N] [--answers N]

The vectors are those of jobs/scale_vectors.py, with eight examples of each of four concepts. The real server
runs as a process of its own, and is called over HTTP as the page calls it. The peer is what a user would
write instead: scikit-learn's logistic regression on 5,000 photos, which then scores and sorts all.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import htvw_dask
from jobs.scale_meter import peak_megabytes
from jobs.scale_vectors import make_vectors

CONCEPTS, N_EXAMPLES = [f"concept{number:02}" for number in (0, 4, 8, 12)], 8
N_PAGES, PAGE = 10, 12
#: A very quick person looks so long at a page, and the server may use that time.
LOOKING_SECONDS = 2


def make_run(folder: Path, n_photos: int, n_dims: int) -> pd.DataFrame:
    """Return what each photo truly shows."""
    table, vectors = make_vectors(folder, n_photos, n_dims, 100)
    rows = pd.read_csv(table, keep_default_na=False, index_col="path")
    truth = pd.DataFrame({concept: rows.labels.str.contains(concept) for concept in CONCEPTS})
    examples = truth[(truth & (truth.cumsum() <= N_EXAMPLES)).any(axis=1)]
    labels = examples.apply(lambda shown: ";".join(shown.index[shown]), axis=1)
    labels.reindex(rows.index, fill_value="").rename("labels").to_csv(table)
    config = {"features": {"vectors": {"kind": "vectors", "file": str(vectors.absolute())}}}
    htvw_dask.run(table, folder / "run", config=config)
    return truth


def answer_earlier(run: Path, truth: pd.DataFrame, n_answers: int) -> None:
    """Give so many true answers, for the concepts in turn."""
    with htvw_dask.open_run(run) as review:
        for number, concept in enumerate(CONCEPTS):
            shown = truth[concept][::-1][number : n_answers : len(CONCEPTS)]
            review.answer_all(
                (review.gallery.number(str(at)), concept, bool(yes), "asked") for at, yes in shown.items()
            )


def time_pages(address: str, concept: str, shows: Callable[[str], object]) -> list[float]:
    """Each time is from the last answer of a page. The first is that of opening the page."""

    def call(name: str, **fields: Any) -> Any:
        request = Request(
            f"{address}api/{name}", json.dumps(fields).encode(), {"Content-Type": "application/json"}
        )
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.load(response)

    times, start = [], time.perf_counter()
    for _ in range(N_PAGES + 1):
        photos = call("ask", concept=concept, count=PAGE, passed=[])["photos"]
        times.append(time.perf_counter() - start)
        time.sleep(LOOKING_SECONDS)
        for photo in photos:
            answer = {"photos": [photo], "values": [[concept, bool(shows(photo["path"]))]]}
            start = time.perf_counter()
            call("sync", actions=[answer | {"id": photo["digest"], "do": "answer"}], concept=concept)
    return times


def time_review(run: Path, concept: str, shows: Callable[[str], object]) -> float:
    """Print the real server's figures, and return its median time for a page."""
    command, began = (
        [sys.executable, "-m", "htvw_dask", "review", str(run), "--no-browser"],
        time.perf_counter(),
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            url, starting = server.stdout.readline().strip(), time.perf_counter() - began
            first, *pages = time_pages(url, concept, shows)
            print(
                f"review: first questions after {starting + first:.1f} s; {peak_megabytes(server.pid):,} MB"
            )
        finally:
            server.kill()
    print(f"next questions: median {np.median(pages):.3f} s, slowest {max(pages):.3f} s")
    return float(np.median(pages))


def time_peer(folder: Path, truth: pd.DataFrame) -> float:
    vectors, times = np.load(folder / "vectors.npy"), []
    for _ in range(3):
        start = time.perf_counter()
        model = LogisticRegression().fit(vectors[:5000], truth[CONCEPTS[1]][:5000])
        np.argsort(abs(model.decision_function(vectors)))
        times.append(time.perf_counter() - start)
    return float(np.median(times))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=5000)
    parser.add_argument("--dims", type=int, default=384)
    parser.add_argument("--answers", type=int, default=0, help="that were given earlier")
    arguments = parser.parse_args()
    shown = make_run(arguments.folder, arguments.photos, arguments.dims)
    answer_earlier(arguments.folder / "run", shown, arguments.answers)
    median = time_review(arguments.folder / "run", CONCEPTS[1], shown[CONCEPTS[1]].get)
    print(f"peer: {(peer := time_peer(arguments.folder, shown)):.3f} s, {peer / median:.2f}×")
