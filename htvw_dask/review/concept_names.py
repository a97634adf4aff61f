"""A review's concepts by name, which other programs may rename, merge or remove at any time."""

from collections.abc import Iterable

from htvw_dask.errors import InputError
from htvw_dask.sources.answers.replay import Answers
from htvw_dask.sources.rows import fold, names_in

MAX_NAME = 200
#: No name holds this. Before a concept's id, it stands for that concept, whatever that is called by now.
BY_ID = "|"


def checked_name(name: str) -> str:
    if not isinstance(name, str) or len(names := names_in(name)) != 1 or len(name) > MAX_NAME:
        raise InputError(f"a concept's name has 1 to {MAX_NAME} characters, without ; or |, got {name!r}")
    return min(names)


class ConceptNames:
    def __init__(self) -> None:
        #: By folded name: each concept's spelling, its id, and the id that the caller last saw under it.
        self._spellings: dict[str, str] = {}
        self._ids: dict[str, str] = {}
        self._seen: dict[str, str] = {}

    def update(self, answers: Answers, given: Iterable[str], *, by_caller: bool) -> None:
        """Take the concepts that `answers` make of the `given` ones. A caller has seen its own changes."""
        names = *filter(None, map(answers.name_now, given)), *answers.own_names
        before, self._answers = self._ids, answers
        self._spellings = {fold(name): name for name in names}
        self._ids = after = {key: answers.id_of(name) for key, name in self._spellings.items()}
        if by_caller:
            self._seen = {key: seen for key, seen in self._seen.items() if before.get(key) == after.get(key)}
            self._seen |= after.items() - before.items()

    def __len__(self) -> int:
        return len(self._ids)

    def show(self) -> list[str]:
        """Return the sorted names, which the caller has then seen."""
        self._seen = dict(self._ids)
        return sorted(self._spellings.values())

    def holder(self, name: str) -> str | None:
        """Return the concept that has this name now, in any spelling."""
        return self._spellings.get(fold(name))

    def resolve(self, concept: str) -> str | None:
        """Follow a renaming that the caller has missed. None for a name that is new to them too."""
        if not isinstance(concept, str):
            return None
        seen = concept.removeprefix(BY_ID) if concept.startswith(BY_ID) else self._seen.get(fold(concept))
        if seen is None:
            return self.holder(concept)
        if name := self.holder(self._answers.name_of(seen) or ""):
            return name
        raise InputError(f"the concept {seen.partition(BY_ID)[0]!r} has been removed meanwhile")
