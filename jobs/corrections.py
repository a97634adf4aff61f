"""Simulate a person who answers the report's questions, beside one who labels photos at random.

    python -m jobs.corrections MIRFLICKR_FOLDER WORK_FOLDER

The run starts from few_labels.csv. The answers are the labels of collection.csv's training rows, and reach
the run as tables of judgements. The other person gives as many answers for each concept in each round.
"""

import argparse
import csv
import json
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import numpy as np

import htvw_dask
from jobs.figures import Cost, htvw

Question = tuple[str, str]  # a path and a concept


class Questions(HTMLParser):
    """What a report asks about photos without a label: its best finds and its most uncertain photos."""

    def __init__(self, run: Path) -> None:
        super().__init__()
        self.asked: list[Question] = []
        self._concept, self._is_open = "", False
        self.feed((run / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        own = {name: value or "" for name, value in attrs}
        if "data-concept" in own:
            self._concept = json.loads(own["data-concept"])
        elif own.get("class", "").startswith("gallery "):
            self._is_open = "doubtful" not in own["class"]
        elif "data-path" in own and self._is_open:
            self.asked.append((json.loads(own["data-path"]), self._concept))


def read_rows(table: Path) -> list[dict[str, str]]:
    with table.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def answer(questions: list[Question], truth: dict[str, list[str]], table: Path) -> Path:
    lines = [f"{path},{concept},{int(concept in truth[path])}\n" for path, concept in questions]
    table.write_text("".join(["path,concept,value\n", *lines]), encoding="utf-8")
    return table


def at_random(
    like: list[Question], earlier: list[Question], paths: list[str], rng: np.random.Generator
) -> list[Question]:
    questions, asked = [], set(earlier)
    for concept, count in Counter(concept for _, concept in like).items():
        unasked = [path for path in paths if (path, concept) not in asked]
        questions += [(str(path), concept) for path in rng.choice(unasked, count, replace=False)]
    return questions


def timed_run(collection: Path, run: Path, config: str, tables: list[Path]) -> Cost:
    return htvw("run", collection, "--out", run, "--config", config, *(f"--labels={own}" for own in tables))


def on_test(run: Path) -> list[float]:
    """mAP, and the mean F1 of the concepts' decisions."""
    test = json.loads((run / "metrics.json").read_text())["test"]
    return [test["map"], float(np.mean([own["f1"] for own in test["per_concept"].values()]))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "work", type=Path, help="in a used one, the first run reuses its store and is no measure of time"
    )
    parser.add_argument("--config", default="default")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=2, help="how many random people to average")
    options = parser.parse_args()
    collection, work, config = options.data / "few_labels.csv", options.work, options.config
    full = read_rows(options.data / "collection.csv")
    truth = {row["path"]: row["labels"].split(";") for row in full if row["split"] == "train"}
    unlabelled = [row["path"] for row in read_rows(collection) if not row["split"]]

    work.mkdir(parents=True, exist_ok=True)
    run = work / "run"
    first = timed_run(collection, run, config, [])
    rounds, tables, reruns, suggested = [], [], [], [on_test(run)]
    for number in range(options.rounds):
        rounds.append([question for question in Questions(run).asked if question[0] in truth])
        tables.append(answer(rounds[-1], truth, work / f"suggested-{number}.csv"))
        reruns.append(timed_run(collection, run, config, tables))
        suggested.append(on_test(run))

    random = np.tile(suggested[0], (options.seeds, options.rounds + 1, 1))
    for seed in range(options.seeds):
        rng, asked = np.random.default_rng(seed), list[Question]()
        for number, like in enumerate(rounds, 1):
            asked += at_random(like, asked, unlabelled, rng)
            table = answer(asked, truth, work / "random.csv")
            htvw_dask.run(collection, run, config=config, labels=[table], scheduler="threads", quiet=True)
            random[seed, number] = on_test(run)

    print("| round | answers so far | mAP, suggested | mAP, random | F1, suggested | F1, random |")
    print("|---|---|---|---|---|---|")
    for number, own in enumerate(suggested):
        mean = random[:, number].mean(axis=0)
        cells = [f"{own[m]:.3f} | {mean[m]:.3f}" for m in (0, 1)]
        print(f"| {number} | {sum(map(len, rounds[:number])):,} | {' | '.join(cells)} |")
    for name, (wall, cpu, _) in [
        ("first run", first),
        *((f"round {n}", own) for n, own in enumerate(reruns, 1)),
    ]:
        shares = wall / first.seconds, cpu / first.cpu_seconds
        print(f"{name}: {wall:.1f} s ({shares[0]:.0%}), {cpu:.1f} CPU s ({shares[1]:.0%})")


if __name__ == "__main__":
    main()
