"""What a person said in reviews: the log replayed into concepts, each with its answers and wishes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from typing import Any, Self

from htvw_dask.runtime.storage import store
from htvw_dask.sources.answers.log import (
    Answer,
    AnswerLog,
    Change,
    Cut,
    Describe,
    Draw,
    Example,
    Frame,
    Identify,
    Merge,
    OfConcept,
    OfPhoto,
    Rename,
    Restart,
)
from htvw_dask.sources.rows import fold


@dataclass
class Sample:
    """The photos that were drawn to measure a concept."""

    frames: dict[str, int] = field(default_factory=dict)  # each file's number of strata
    units: list[int] = field(default_factory=list)  # in the order of drawing
    #: So many are in the sample: all up to the last that got a reply. The rest wait to be looked at.
    n_seen: int = 0
    #: By identity, how many had been drawn when each photo first was.
    places: dict[str, int] = field(default_factory=dict)


@dataclass(eq=False)
class Taught:
    """A concept of which anything was said. Its id stays while its name changes."""

    id: str
    name: str
    #: The folded names in the collection and the settings that stand for it, apart from its own.
    sources: frozenset[str] = frozenset()
    #: It exists even if the collection does not name it.
    is_own: bool = False
    is_removed: bool = False
    #: By the photo's identity: its picture or, for want of that, its digest.
    photos: dict[str, Answer] = field(default_factory=dict)
    #: What stands over its settings under `concepts`.
    wishes: dict[str, Any] = field(default_factory=dict)
    sample: Sample = field(default_factory=Sample)
    #: By identity and then by source, the answers that contradict each other. None of them is in `photos`.
    disputes: dict[str, dict[str, Answer]] = field(default_factory=dict)
    #: The last value that was taken over from each source, by identity and source.
    imported: dict[tuple[str, str], bool | None] = field(default_factory=dict)

    def hear(self, answer: Answer, identity: str) -> None:
        """An answer from another run stands only while nobody contradicts it. One given here settles that."""
        opinions = self.disputes.pop(identity, {})
        if not answer.source:
            return self.take(answer, identity)
        if earlier := self.photos.get(identity):
            opinions = {earlier.source: earlier}
        opinions[answer.source], self.imported[identity, answer.source] = answer, answer.value
        if len({each.value for each in opinions.values()}) == 1:
            return self.take(next(iter(opinions.values())), identity)
        self.disputes[identity], self.is_own = opinions, True
        self.photos.pop(identity, None)
        return None

    def take(self, answer: Answer, identity: str) -> None:
        """The answer for a drawn photo only measures, unless an earlier one for it has taught."""
        earlier, sample = self.photos.pop(identity, None), self.sample
        sample.n_seen = max(sample.n_seen, sample.places.get(identity, 0))
        if answer.value is not None:
            is_sampled = identity in sample.places and (earlier is None or earlier.origin == "sampled")
            if is_sampled != (answer.origin == "sampled"):
                answer = answer.model_copy(update={"origin": "sampled" if is_sampled else "asked"})
            self.photos[identity], self.is_own = answer, True

    def give_up_sample(self) -> None:
        self.sample = Sample()
        for identity, answer in list(self.photos.items()):
            self.take(answer, identity)


def _with_identities(changes: Sequence[Change]) -> list[tuple[Change, str]]:
    """Give each answer the identity that its photo has at the end of the log."""
    now: dict[str, str] = {}
    result = []
    for change in reversed(changes):
        identity = ""
        if isinstance(change, OfPhoto | Example | Identify):
            identity = now.get(then := change.picture or change.photo, then)
            if change.picture:
                now[change.photo] = identity
        result.append((change, identity))
    return result[::-1]


class Answers:
    def __init__(self, key: str = "") -> None:
        #: Changes with every action, and is "" without any.
        self.key = key
        #: The concepts that are not removed, by folded name.
        self.concepts: dict[str, Taught] = {}
        #: The id of the last concept that gave up each name.
        self.former_names: dict[str, str] = {}
        #: Those that were taken over from other runs, by identity.
        self.examples: dict[str, Example] = {}
        self._by_id: dict[str, Taught] = {}  # folded; a merged concept's id leads to the one that it joined

    @classmethod
    def replay(cls, log: AnswerLog) -> Self:
        actions = log.in_force()
        answers = cls(store.fingerprint(list(actions)) if actions else "")
        for change, identity in _with_identities(list(chain.from_iterable(actions.values()))):
            if isinstance(change, OfConcept):
                answers._apply(change, answers._subject(change), identity)
            elif isinstance(change, Example):
                answers.examples[identity] = change
        for change in chain.from_iterable(log.undone().values()):
            if isinstance(change, Rename | Merge) and change.id and change.sources:
                # It gets its examples back, although another concept may have taken its name since.
                concept = answers._with_id(change.id)
                free = frozenset(change.sources).difference(*(each.sources for each in answers.every()))
                concept.sources = concept.sources or free
        answers._tell_apart()
        return answers

    def every(self) -> Iterator[Taught]:
        """Yield the removed concepts too."""
        return (concept for key, concept in self._by_id.items() if key == fold(concept.id))

    def _with_id(self, concept_id: str) -> Taught:
        if (key := fold(concept_id)) not in self._by_id:
            self._by_id[key] = concept = Taught(concept_id, concept_id.partition("|")[0])
            self.concepts.setdefault(fold(concept.name), concept)
        return self._by_id[key]

    def _subject(self, change: OfConcept) -> Taught:
        if change.id:
            return self._with_id(change.id)
        name = change.concept or getattr(change, "to", "")
        if concept := self.concepts.get(fold(name)):
            return concept
        self._rename(concept := self._with_id(self.id_to_add(name)), name)
        return concept

    def _rename(self, concept: Taught, name: str | None) -> None:
        self.former_names[concept.name] = concept.id
        concept.name, concept.is_removed = name or concept.name, name is None
        self._by_id |= {fold(concept.id): self._by_id.pop(fold(concept.id))}  # the last to change comes last
        self.concepts = {fold(each.name): each for each in self.every() if not each.is_removed}

    def _apply(self, change: OfConcept, concept: Taught, identity: str) -> None:
        match change:
            case Answer():
                concept.hear(change, identity)
            case Frame(file=file, sizes=sizes):
                concept.sample.frames[file] = len(sizes)
            case Draw(unit=unit):
                concept.sample.units.append(int(unit, 16))
                concept.sample.places.setdefault(identity, len(concept.sample.units))
            case Restart():
                concept.give_up_sample()
            case Cut(threshold=threshold):
                concept.wishes["threshold"] = threshold
            case Describe(description=description):
                concept.wishes["description"] = description
            case Rename(to=name, sources=sources):
                if sources is not None:
                    concept.sources = frozenset(sources)
                elif change.concept and not self._bound_to(change.concept):  # version 1
                    concept.sources |= {fold(change.concept)}
                concept.is_own = True
                self._rename(concept, name)
            case Merge(into=into, sources=sources) if (other := self._with_id(into)) is not concept:
                concept.give_up_sample()  # a No for one of them says nothing of both
                other.give_up_sample()
                self.former_names[concept.name], said = other.id, concept.photos.items()
                other.photos |= {at: answer for at, answer in said if answer.value or at not in other.photos}
                other.sources, other.is_own = other.sources.union(sources), True
                other.disputes = concept.disputes | other.disputes
                other.wishes = concept.wishes | other.wishes
                self._by_id = {key: other if each is concept else each for key, each in self._by_id.items()}
                self._rename(other, None if other.is_removed else other.name)

    def _tell_apart(self) -> None:
        """Undoing, or two programs at once, may give two concepts one name."""
        self.concepts = {}
        for concept in (each for each in self.every() if not each.is_removed):
            names = chain([concept.name], (f"{concept.name} ({number})" for number in count(2)))
            concept.name = next(name for name in names if fold(name) not in self.concepts)
            self.concepts[fold(concept.name)] = concept

    def _bound_to(self, name: str) -> Taught | None:
        key = fold(name)
        return next((concept for concept in self._by_id.values() if key in concept.sources), None)

    def fed_by(self, name: str) -> Taught | None:
        """Return the concept that a name in the collection or the settings stands for."""
        return self._bound_to(name) or self.concepts.get(fold(name))

    def name_now(self, name: str) -> str | None:
        """Translate a concept's name in the collection or the settings. None if it was removed."""
        concept = self.fed_by(name)
        return name if concept is None else None if concept.is_removed else concept.name

    def id_of(self, name: str) -> str:
        """Give the id of the concept that has a name now, or else one that no concept has."""
        if concept := self.concepts.get(fold(name)):
            return concept.id
        ids = chain([name], (f"{name}|{number}" for number in count(2)))
        return next(each for each in ids if fold(each) not in self._by_id)

    def id_to_add(self, name: str) -> str:
        """A concept that is added under the name of a removed one is that one again."""
        key, removed = fold(name), [each for each in self.every() if each.is_removed][::-1]
        same = [each for each in removed if fold(each.name) == key]
        same += [each for each in removed if key in each.sources]
        return same[0].id if same and key not in self.concepts else self.id_of(name)

    def name_of(self, concept_id: str) -> str | None:
        concept = self._by_id.get(fold(concept_id))
        return (
            concept_id.partition("|")[0] if concept is None else None if concept.is_removed else concept.name
        )

    def successor(self, name: str) -> str | None:
        """Translate a name in an earlier result. None if its concept was removed."""
        return self.name_of(self.former_names[name]) if name in self.former_names else name

    @property
    def own_names(self) -> list[str]:
        return [concept.name for concept in self.concepts.values() if concept.is_own]

    def wishes(self, name: str) -> dict[str, Any]:
        return concept.wishes if (concept := self.concepts.get(fold(name))) else {}

    def sample(self, name: str) -> Sample:
        return concept.sample if (concept := self.concepts.get(fold(name))) else Sample()

    @property
    def teach(self) -> bool:
        """Whether any concept can be learned from these answers alone."""
        return any(
            concept.wishes.get("description") or any(answer.value for answer in concept.photos.values())
            for concept in self.concepts.values()
        )

    @cached_property
    def by_photo(self) -> dict[str, dict[str, Answer]]:
        """Each answered photo's answers, by its identity and then by the concept's name."""
        found: dict[str, dict[str, Answer]] = defaultdict(dict)
        for concept in self.concepts.values():
            for identity, answer in concept.photos.items():
                found[identity][concept.name] = answer
        return dict(found)

    def disputes(self, name: str) -> dict[str, dict[str, Answer]]:
        return concept.disputes if (concept := self.concepts.get(fold(name))) else {}

    def photos(self) -> dict[str, Answer | Example]:
        """Give one answer or example for each identity. Removed concepts count, as they may come back."""
        disputed = {
            at: answer
            for each in self.every()
            for at, said in each.disputes.items()
            for answer in said.values()
        }
        return (
            self.examples
            | disputed
            | {at: answer for each in self.every() for at, answer in each.photos.items()}
        )
