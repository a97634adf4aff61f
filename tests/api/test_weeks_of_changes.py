"""Random weeks in an archive, against a plain model of what the person meant."""

import os
import random
import shutil
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest

import htvw_dask
from htvw_dask.api.upkeep import clean
from htvw_dask.sources.images.identity import key_of
from tests import small
from tests.api.test_lasting import again, with_comment


@dataclass(eq=False)
class Concept:
    name: str
    folder: str = ""
    answers: dict = field(default_factory=dict)  # by picture, which is known by its first path


class Person:
    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), count()
        self.paths = {
            path: path for path in (f.relative_to("album").as_posix() for f in Path("album").glob("*/*"))
        }
        self.loose = sorted(path for path in self.paths if path.startswith("unlabelled"))
        self.concepts, self.removed = [Concept("cat", "cat"), Concept("dog", "dog")], []
        self.indexed, self.spare = dict(self.paths), []

    def new_name(self):
        """Often one that a concept had before."""
        return self.spare.pop() if self.spare and self.rng.random() < 0.7 else f"name{next(self.numbers)}"

    def answer(self, review):
        if self.rng.random() < 0.2:
            self.concepts.append(concept := Concept(self.new_name()))
            review.add_concept(concept.name)
        for picture in self.rng.sample([p for p in self.loose if self.indexed.get(p)], 2):
            concept, value = self.rng.choice(self.concepts), self.rng.choice([True, True, False, None])
            review.answer(self.indexed[picture], concept.name, value)
            concept.answers[picture] = value

    def edit_meta_data(self, _):
        for path in self.rng.sample(sorted(self.paths.values()), 8):
            with_comment(f"album/{path}", str(next(self.numbers)).encode())

    def move(self, _):
        one, other = self.rng.sample([p for p in self.loose if p in self.paths], 2)
        new = f"unlabelled/{next(self.numbers)}-moved.jpg"
        for picture, target in (one, new), (other, self.paths[one]):
            os.rename(f"album/{self.paths[picture]}", f"album/{target}")
            self.paths[picture] = target

    def delete(self, _):
        if len(left := [p for p in self.loose if p in self.paths]) > 4:
            os.remove(f"album/{self.paths.pop(self.rng.choice(left))}")

    def rename(self, review):
        review.rename_concept(
            old := (concept := self.rng.choice(self.concepts)).name, name := self.new_name()
        )
        concept.name = name
        self.spare.append(old)

    def rename_folder(self, review):
        if with_folder := [concept for concept in self.concepts if concept.folder]:
            concept, new = self.rng.choice(with_folder), f"folder{next(self.numbers)}"
            os.rename(f"album/{concept.folder}", f"album/{new}")
            self.paths = {p: at.replace(f"{concept.folder}/", f"{new}/") for p, at in self.paths.items()}
            concept.name, concept.folder = new if concept.name == concept.folder else concept.name, new
            self.update(review)

    def remove_or_add_again(self, review):
        if self.removed and self.rng.random() < 0.6:
            self.concepts.append(concept := self.removed.pop())
            review.add_concept(concept.name)
        elif len(self.concepts) > 1:
            self.removed.append(concept := self.concepts.pop(self.rng.randrange(len(self.concepts))))
            review.remove_concept(concept.name)
            self.spare.clear()

    def update(self, review):
        again() if self.rng.random() < 0.7 else small.run(
            "album", "mine", config=None, refit=True, allow_missing=True
        )
        clean("mine")
        self.indexed = dict(self.paths)
        review.sync()
        assert review.concepts == sorted(concept.name for concept in self.concepts)
        labels = {(row["path"], row["concept"]): row["source"] for row in small.read_rows("mine/labels.csv")}
        taught = review.gallery.labels_after(review.answers).values()
        for concept in self.concepts:
            for picture, path in self.paths.items():
                source, said = labels.get((path, concept.name)), concept.answers.get(picture)
                given = "given" if path.startswith(f"{concept.folder}/") else None
                assert (
                    source in {True: ["answered"], False: [None], None: [given, given or "predicted"]}[said]
                )
            n_teaching = sum(concept.name in row.judged for row in taught)
            assert n_teaching == sum(value is not None for value in concept.answers.values())

    def export(self, _):
        def pictures():
            return {
                key_of(file.read_bytes()) for top in ("album", "sorted") for file in Path(top).rglob("*.jpg")
            }

        before = pictures()
        htvw_dask.export("mine", "sorted", format="folders", copy=not os.path.exists("sorted"))
        htvw_dask.export("mine", "answers.csv", format="judgements")
        assert pictures() == before


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.system) for seed in range(1, 5))])
def test_every_answer_still_applies_and_no_last_copy_goes(home, seed):
    for number, photo in enumerate(sorted(Path("album").glob("???/*"))[::3]):
        shutil.move(photo, f"album/unlabelled/more{number}.jpg")
    small.run("album", "mine", config="tiny.yaml")
    person, review = Person(seed), htvw_dask.open_run("mine")
    steps = [person.answer] * 3 + [person.edit_meta_data, person.move, person.delete, person.rename]
    steps += [person.rename_folder, person.remove_or_add_again, person.update, person.export]
    for step in [
        person.answer,
        person.export,
        *person.rng.sample(steps * 3, 3 * len(steps)),
        person.update,
        person.export,
    ]:
        step(review)
