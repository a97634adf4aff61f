"""Draw a concept's sample, keep it in the log of answers, and say what it shows."""

from abc import abstractmethod

from htvw_dask.errors import InputError
from htvw_dask.learn.measuring.survey import Measurement, Survey
from htvw_dask.methods.arrays import UNKNOWN
from htvw_dask.methods.survey.design import Aim
from htvw_dask.review.acting import Acting
from htvw_dask.runtime.settings.schema import Images
from htvw_dask.sources.answers import frames
from htvw_dask.sources.answers.log import Change, Draw, Frame, Restart
from htvw_dask.sources.answers.replay import Sample
from htvw_dask.sources.details import Details


class Measurer(Acting):
    """What a run and a folder of predictions share. A photo is known by its place among the scored ones."""

    @property
    @abstractmethod
    def concepts(self) -> list[str]: ...

    @property
    @abstractmethod
    def details(self) -> Details: ...

    @abstractmethod
    def spelled(self, concept: str) -> str: ...

    @abstractmethod
    def survey(self, concept: str) -> Survey: ...

    @abstractmethod
    def _named(self, photo: int) -> dict[str, str]:
        """Give the fields `photo`, `picture` and `path` of a change in the log."""

    @abstractmethod
    def picture_file(self, digest: str) -> tuple[bytes, Images]:
        """Read a photo, and say how to decode it. Raises PhotoError if it is gone or has changed."""

    def final_survey(self, concept: str) -> Survey:
        self.sync()
        return self.survey(concept)

    def _subject(self, concept: str) -> dict[str, str]:
        return {"id": self.answers.id_of(name := self.spelled(concept)), "concept": name}

    def drawn(self, concept: str, count: int, aim: Aim) -> list[int]:
        """List the photos to look at next. Until one has a reply, the strata follow the model."""
        survey, subject, changes = self.survey(concept), self._subject(concept), list[Change]()
        if survey.sample.frames and not survey.sample.n_seen:
            afresh = Survey(survey.population, survey.ids, Sample())
            if frames.name_of(afresh.new_frame()[0]) not in survey.sample.frames:
                survey, changes = afresh, [Restart.model_validate(subject)]
        frame, sizes = survey.new_frame()
        if sizes:
            frames.write_frame(self.folder, frame)
            changes.append(Frame.model_validate(subject | {"file": frames.name_of(frame), "sizes": sizes}))
        draws = survey.draw(count, aim, seed=next(iter(survey.sample.frames), frames.name_of(frame)))
        for photo, stratum, probability in draws:
            fields = {
                "unit": f"{survey.ids.id_of(photo):016x}",
                "stratum": stratum,
                "probability": probability,
            }
            changes.append(Draw.model_validate(subject | self._named(photo) | fields))
        if changes:
            self._record(changes)
        photos = [*survey.waiting, *(each.photo for each in draws)]
        return [photo for photo in photos if survey.units.labels[photo] == UNKNOWN][:count]

    def sample(self, concept: str, count: int = 25, *, aim: Aim = "count") -> list[str]:
        """Draw photos at random, and return their paths. Their answers measure, and do not teach.

        Answer them in order, with None for one that you cannot judge. Those that you have not reached come
        again. The `aim` "precision" draws from the finds alone.
        """
        if count < 1 or aim not in ("count", "precision"):
            raise InputError(
                f"give a count of at least 1, and the aim count or precision, got {count}, {aim!r}"
            )
        self.sync()
        return [self._named(photo)["path"] for photo in self.drawn(concept, count, aim)]

    def measure(self, concept: str) -> Measurement:
        """Return the count, the precision and the recall, with 95% ranges, as the sample stands."""
        return self.final_survey(concept).measurement

    def answers_needed(self, concept: str, width: float) -> int | None:
        """Forecast the answers until the count's range is `width` times the count. None: over 5,000."""
        return self.final_survey(concept).answers_for_width(width)

    def restart_sample(self, concept: str) -> str:
        """Give a concept's sample up, and let its answers teach. Return an action for `undo`."""
        self.sync()
        return self._record([Restart.model_validate(self._subject(concept))])
