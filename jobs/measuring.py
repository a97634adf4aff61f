"""How often the measured ranges hold, and how wide they are, beside a plain random sample and ppi_py.

    python -m jobs.measuring RUN [RUN ...] [--archives N] [--seed N]

Each RUN is as for jobs.archives, whose archives of every kind give the real rankings. Each concept grows
to 10,000 photos in four sites, half of the time in bursts, and gets 300 answers in pages of 25.
"""

import argparse
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import beta

from htvw_dask.methods.arrays import POSITIVE, UNKNOWN, Array
from htvw_dask.methods.learning.precision import Posterior
from htvw_dask.methods.survey import design, intervals
from htvw_dask.methods.survey.intervals import Cells, Settled, Units
from jobs.archives.__main__ import drawn_cases
from jobs.archives.cases import Case

N_PHOTOS, N_ANSWERS, PAGE, N_SITES = 10_000, 300, 25, 4
SHARES = (0, 0.003, 0.01, 0.03, 0.03, 0.1, 0.3, 0.6)
RANKINGS = "real", "half-blind", "useless"
Figures = dict[str, Any]


class Trial:
    """A population whose truth is known, and its sample so far."""

    def __init__(self, scores: Array, truth: Array, cut: float, rng: np.random.Generator) -> None:
        self.truth, self.cut, self.rng, self.is_decided = truth, cut, rng, scores >= cut
        strata, labels = design.stratify(scores, self.is_decided) + 1, np.full(len(truth), UNKNOWN, np.int8)
        self.units = Units(strata, np.zeros(len(truth), bool), labels, scores)

    @property
    def cells(self) -> Cells:
        return Cells.of(self.units, self.is_decided, 2)

    def answer_page(self, aim: design.Aim = "count") -> None:
        drawn = design.draw(self.units, design.allocate(self.cells, PAGE, aim), self.rng)
        self.units.is_sampled[drawn], self.units.labels[drawn] = True, self.truth[drawn]

    def actual(self, cut: float) -> Figures:
        labels, n_true = self.units.labels, self.truth.sum()
        right = self.truth[np.where(labels == UNKNOWN, self.units.scores >= cut, labels == POSITIVE)]
        precision = right.mean() if right.size else np.nan
        return {"count": n_true, "precision": precision, "recall": right.sum() / n_true if n_true else 1}

    def ranges(self) -> Figures:
        cells = self.cells
        n_yes = cells.n_with(POSITIVE)
        return {
            "count": np.add(intervals.hidden_interval(cells.whole), n_yes),
            "precision": intervals.precision_interval(cells[1], Settled(n_yes)),
            "recall": intervals.recall_interval(cells[0], cells[1], Settled(n_yes)),
        }


def enlarged(case: Case, share: float, ranking: str, rng: np.random.Generator) -> Trial:
    posterior, is_open = Posterior(*case[:4]), case.labels == UNKNOWN
    negatives, positives = (
        posterior.scores(case.values)[is_open & (case.truth == is_true)] for is_true in (0, 1)
    )
    truth = rng.random(N_PHOTOS) < share
    is_seen = {
        "real": truth,
        "half-blind": truth & (rng.random(N_PHOTOS) < 0.5),
        "useless": rng.permutation(truth),
    }
    scores = np.where(is_seen[ranking], rng.choice(positives, N_PHOTOS), rng.choice(negatives, N_PHOTOS))
    bursts = np.repeat(np.arange(N_PHOTOS), rng.integers(1, rng.choice([2, 9]), N_PHOTOS))[:N_PHOTOS]
    return Trial(scores[bursts], truth[bursts], posterior.best_cut, rng)


def _holds(ends: Iterable[float], actual: float) -> float:
    low, high = ends
    return np.nan if np.isnan(actual) else float(low - 1e-9 <= actual <= high + 1e-9)


def _looks_good(name: str, low: float, high: float) -> bool:
    return high <= 2 * low if name == "count" else low >= {"precision": 0.8, "recall": 0.6}[name]


def coverage(trial: Trial) -> Figures:
    """`stopped` is at the first page after which a range looks good, and `always` at every page."""
    figures, looks = Figures(), []
    for _ in range(N_ANSWERS // PAGE):
        trial.answer_page()
        looks.append((trial.ranges(), trial.actual(trial.cut)))
    for name in looks[0][0]:
        held = [_holds(ranges[name], actual[name]) for ranges, actual in looks]
        stop = next((n for n, (ranges, _) in enumerate(looks) if _looks_good(name, *ranges[name])), -1)
        figures |= {name: held[-1], f"{name} stopped": held[stop], f"{name} always": float(0 not in held)}
    sites = np.minimum(trial.rng.integers(N_SITES, size=N_PHOTOS), np.where(trial.truth, 2, N_SITES))
    by_site = Cells.of(trial.units, sites, N_SITES)
    hidden = np.bincount(sites, trial.truth & (trial.units.labels == UNKNOWN))
    figures["sites"] = np.mean(list(map(_holds, intervals.domain_intervals(by_site), hidden)))
    return figures | {"width": np.ptp(looks[-1][0]["count"])}


def peers(trial: Trial) -> Figures:
    """Clopper and Pearson's exact interval, and PPI++, on a plain random sample of as many answers."""
    from ppi_py import ppi_mean_ci

    sample, scores = trial.rng.permutation(N_PHOTOS)[:N_ANSWERS], trial.units.scores
    k, n = int(trial.truth[sample].sum()), N_ANSWERS
    exact = np.nan_to_num(beta.ppf([0.025, 0.975], [k, k + 1], [n - k + 1, n - k]))
    ppi = N_PHOTOS * np.ravel(ppi_mean_ci(trial.truth[sample] * 1.0, scores[sample], scores, alpha=0.05))
    return {
        "plain": N_PHOTOS * np.ptp(exact),
        "ppi width": np.ptp(ppi),
        "ppi": _holds(ppi, trial.truth.sum()),
    }


def promise(trial: Trial, measure: Any, level: float) -> Figures:
    """Answer until a cut is supported, and see whether it is true."""
    for _ in range(2 * N_ANSWERS // PAGE):
        trial.answer_page("precision" if measure == "precision" else "count")
        n_right = int((trial.units.labels == POSITIVE).sum())
        if (cut := design.supported_cut(trial.units, trial.cut, measure, level, n_right)) is not None:
            return {f"{measure} cut": 1, f"{measure} kept": float(not trial.actual(cut)[measure] < level)}
    return {f"{measure} cut": 0}


def trials(cases: Iterable[tuple[Figures, Case]], seed: int) -> Iterator[Figures]:
    rng = np.random.default_rng(seed)
    for where, case in cases:
        if min(np.bincount(case.truth[case.labels == UNKNOWN], minlength=2)) < 10:
            continue
        for ranking in RANKINGS:
            trial = enlarged(case, share := rng.choice(SHARES), ranking, rng)
            again = Trial(trial.units.scores, trial.truth, trial.cut, rng)
            figures = promise(again, rng.choice(["precision", "recall"]), rng.choice([0.8, 0.9, 0.95]))
            yield (
                {"kind": where["kind"], "ranking": ranking, "share": share}
                | figures
                | coverage(trial)
                | peers(trial)
            )


def summarise(table: pd.DataFrame, by: Any) -> pd.DataFrame:
    """The widths are relative to that of the plain random sample."""
    means = table.groupby(by).mean(numeric_only=True).drop(columns="share", errors="ignore")
    means[["width", "ppi width"]] = means[["width", "ppi width"]].div(means.pop("plain"), axis=0)
    return means.assign(trials=table.groupby(by).size()).sort_index(axis=1).round(3).T


def seconds_at_a_million() -> float:
    scores = (rng := np.random.default_rng(0)).beta(0.1, 3, 10**6)
    truth, start = rng.random(10**6) < scores, time.perf_counter()
    (trial := Trial(scores, truth, 0.5, rng)).answer_page()
    trial.ranges()
    return time.perf_counter() - start


def report(table: pd.DataFrame) -> None:
    for by in ("kind", "ranking", "share"):
        print(summarise(table, by).to_string(), end="\n\n")
    print(summarise(table, ["ranking", "share"]).loc["width"].unstack(), end="\n\n")
    print(f"stratifying, drawing and measuring a million photos: {seconds_at_a_million():.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--archives", type=int, default=60, help="from each run")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    cases = (
        case for run in arguments.runs for case in drawn_cases(run, arguments.archives, [0], arguments.seed)
    )
    report(pd.DataFrame(trials(cases, arguments.seed)))


if __name__ == "__main__":
    main()
