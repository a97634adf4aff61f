"""Turn what a person says in a review into actions in the log of answers."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from numbers import Real

from htvw_dask.errors import InputError
from htvw_dask.index.catalog.gone import make_copies, worth_copying
from htvw_dask.index.features.prompts import checked_words, require_words
from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.regions.cells import Box
from htvw_dask.review.acting import Acting
from htvw_dask.review.concept_names import ConceptNames, checked_name
from htvw_dask.review.gallery import Gallery
from htvw_dask.runtime.cache import latest
from htvw_dask.sources.answers.log import (
    Answer,
    Change,
    Cut,
    Describe,
    Merge,
    Origin,
    Rename,
)
from htvw_dask.sources.images.exif import size_in
from htvw_dask.sources.rows import MAX_BOXES, LabelledBox, fold

NO_THRESHOLD = "labels.exclusive gives each photo its top concept, with no threshold"


class Recorder(Acting):
    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self._index_note: object = None
        #: How each open question was chosen, by its photo's digest and its concept's id.
        self._origins: dict[tuple[str, str], Origin] = {}
        self._copier = ThreadPoolExecutor(1)
        self._names = ConceptNames()
        self.sync()
        self._names.show()

    def sync(self) -> None:
        """Take in what other programs have done in the folder: new answers, or a new index."""
        note, has_news = latest(self.folder, "index"), self.log.refresh()
        if note != self._index_note or not note:
            self.gallery = Gallery(OpenedRun.from_store(self.folder))
            self._index_note, has_news = note, True
        if has_news:
            self._replay(by_caller=False)

    def _replay(self, *, by_caller: bool) -> None:
        super()._replay(by_caller=by_caller)
        self._names.update(self.answers, self.gallery.given_concepts, by_caller=by_caller)

    @property
    def concepts(self) -> list[str]:
        """The concepts' names, sorted."""
        return self._names.show()

    def spelled(self, concept: str) -> str:
        """Return an existing concept's name as the run spells it now."""
        if (name := self._names.resolve(concept)) is None:
            raise InputError(f"the run has no concept {concept!r}")
        return name

    def _sources(self, name: str) -> list[str]:
        """List the names in the collection and the settings that stand for a concept."""
        concept = self.answers.concepts.get(fold(name))
        named = (fold(each) for each in self.gallery.source_names if self.answers.name_now(each) == name)
        return sorted({*named, *(concept.sources if concept else ())})

    def _adding(self, name: str) -> Rename:
        if self._names.holder(name := checked_name(name)):
            raise InputError(f"there is a concept {name!r} already")
        return Rename(id=self.answers.id_to_add(name), concept=None, to=name)

    def _answer(
        self,
        row: int,
        name: str,
        concept_id: str,
        value: bool | None,
        origin: Origin | None,
        box: Box | None = None,
    ) -> Answer:
        gallery = self.gallery
        earlier, digest = gallery.answers_for(row, self.answers).get(name), gallery.digest(row)
        boxes = (*(earlier.boxes if earlier else ()), *([box] if box else ()))[-MAX_BOXES:] if value else ()
        return Answer(
            boxes=tuple(dict.fromkeys(boxes)),
            id=concept_id,
            concept=name,
            photo=digest,
            picture=gallery.picture(row),
            path=earlier.path if earlier and gallery.rows.is_gone[row] else gallery.rows[row].path,
            value=value,
            origin=origin
            or (earlier.origin if earlier else self._origins.get((digest, concept_id), "chosen")),
            time=datetime.now(UTC).isoformat(timespec="seconds"),
        )

    def answer(self, path: str, concept: str, value: bool | None, box: Sequence[float] | None = None) -> None:
        """Say whether a photo shows a concept, which may be new. None takes an answer back.

        With a Yes, `box` says where: (x, y, width, height) in the upright photo's pixels, or just (x, y).
        The answer is on disk when this returns.
        """
        self.sync()
        row = self.gallery.number(path)
        self.answer_all([(row, concept, value, None)], {} if box is None else {row: self._relative(row, box)})
        self._wait_for_copies()

    def _relative(self, row: int, box: Sequence[float]) -> Box:
        if '"width"' not in self.gallery.rows[row].exif:
            raise InputError(
                "box: the run has not read this photo's size; if it opens photos, run `htvw update`"
            )
        size, numbers = size_in(self.gallery.rows[row].exif), [*box, 0, 0] if len(box) == 2 else list(box)
        is_sound = len(numbers) == 4 and all(isinstance(each, Real) and abs(each) < 2**31 for each in numbers)
        if not (
            is_sound and all(numbers[n + 2] >= 0 and -numbers[n + 2] <= numbers[n] <= size[n] for n in (0, 1))
        ):
            raise InputError(
                f"box: must be (x, y, width, height) in a photo of {size[0]} x {size[1]}, got {box}"
            )
        return LabelledBox("", numbers[0], numbers[1], numbers[2], numbers[3]).relative(size)[1:5]

    def _wait_for_copies(self) -> None:
        self._copier.submit(bool).result()

    def answer_all(
        self, answers: Iterable[tuple[int, str, bool | None, Origin | None]], boxes: Mapping[int, Box] = {}
    ) -> str:
        """Record rows' answers as one action, and return its name. The default origin is the question's."""
        added: dict[str, Rename] = {}
        changes, rows, settings = [], [], self.gallery.run.settings
        for row, concept, value, origin in answers:
            if value not in (True, False, None):
                raise InputError(f"an answer is True, False or None, got {value!r}")
            if name := self._names.resolve(concept):
                concept_id = self.answers.id_of(name)
            elif value is None:
                continue
            else:
                concept_id = added.setdefault(fold(name := checked_name(concept)), self._adding(name)).id
            if value and settings.labels.exclusive:
                rivals = (
                    of for of, said in self.gallery.answers_for(row, self.answers).items() if said.value
                )
                changes += [self._answer(row, of, self.answers.id_of(of), False, None) for of in rivals]
            changes.append(
                self._answer(
                    row, name, concept_id, value if value is None else bool(value), origin, boxes.get(row)
                )
            )
            rows += [row] if value is not None else []
        action = self._record([*added.values(), *changes])
        photos = worth_copying(self.gallery, rows)
        self._copier.submit(make_copies, photos, self.folder, settings)
        return action

    def add_concept(self, name: str, description: str | None = None) -> str:
        """Add a concept, which starts from its description if it has one.

        One that was removed comes back, with its examples and answers. Like the next five, it returns an
        action for `undo`.
        """
        self.sync()
        changes: list[Change] = [adding := self._adding(name)]
        if description is not None:
            changes.append(self._describing(adding.id, adding.to, description))
        return self._record(changes)

    def _describing(self, concept_id: str, concept: str | None, description: str | None) -> Describe:
        require_words(self.gallery.run.settings, "a description")
        words = None if description is None else checked_words(description)
        return Describe(id=concept_id, concept=concept, description=words)

    def describe_concept(self, concept: str, description: str | None) -> str:
        """Change the words that a concept is looked for by. None leaves it to its examples and its name."""
        self.sync()
        concept = self.spelled(concept)
        return self._record([self._describing(self.answers.id_of(concept), concept, description)])

    def _renaming(self, concept: str, name: str | None) -> Rename:
        return Rename(
            id=self.answers.id_of(concept), concept=concept, to=name, sources=self._sources(concept)
        )

    def rename_concept(self, concept: str, name: str) -> str:
        self.sync()
        concept, name = self.spelled(concept), checked_name(name)
        if self._names.holder(name) not in (None, concept):
            raise InputError(f"there is a concept {name!r} already; if the two are one, merge them")
        return self._record([self._renaming(concept, name)])

    def remove_concept(self, concept: str) -> str:
        self.sync()
        return self._record([self._renaming(self.spelled(concept), None)])

    def merge_concepts(self, concept: str, into: str) -> str:
        """Give a concept's examples and answers to another. A photo that shows either shows the result."""
        self.sync()
        if (concept := self.spelled(concept)) == (into := self.spelled(into)):
            raise InputError(f"{concept!r} cannot be merged into itself")
        ids = {name: self.answers.id_of(name) for name in (concept, into)}
        overruled = [
            self._answer(number, name, ids[name], None, None)
            for number, row in self.gallery.labels_after(self.answers).items()
            for name in ids.keys() & row.negatives
            if ids.keys() & row.positives and name in self.gallery.answers_for(number, self.answers)
        ]
        merge = Merge(id=ids[concept], concept=concept, into=ids[into], sources=self._sources(concept))
        return self._record([*overruled, merge])

    def set_threshold(self, concept: str, threshold: float | None) -> str:
        """Give a concept from this score on. None leaves the choice to htvw."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"threshold: must lie between 0 and 1, got {threshold}")
        self.sync()
        if self.gallery.run.settings.labels.exclusive:
            raise InputError(NO_THRESHOLD)
        concept = self.spelled(concept)
        return self._record([Cut(id=self.answers.id_of(concept), concept=concept, threshold=threshold)])
