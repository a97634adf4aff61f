"""A bag of the photo's tags."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from htvw_dask.index.backbones.network import Network
from htvw_dask.index.features.base import DerivedFeature, Documents, FitSample
from htvw_dask.index.features.wordnet import find_wordnet, read_wordnet, wordnet_checksum
from htvw_dask.methods.arrays import Array, Rows
from htvw_dask.methods.text.terms import TagVocabulary, TermSpec, candidates, fit_terms
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.settings.section import Count
from htvw_dask.runtime.storage import store


class TagTerms(DerivedFeature):
    reads_tags, max_sample = True, 500_000

    kind: Literal["tags"]
    unit: Literal["tags", "stems"] = "tags"
    size: Annotated[Count, Field(le=200_000)] = 5000
    select: Literal["frequency", "chi2"] = "frequency"
    min_count: Count = 2
    weighting: Literal["tfidf", "counts"] = "tfidf"
    wordnet: Literal["none", "filter", "kernel"] = "none"
    language: str = "english"

    @property
    def can_be_source(self) -> bool:
        return self.select == "frequency"

    def _spec(self) -> TermSpec:
        return TermSpec(**self.model_dump(exclude={"kind", "weight"}))

    def check(self, settings: Settings, network: Network | None = None) -> None:
        self._spec()
        if self.wordnet != "none":
            find_wordnet(settings.wordnet)

    def outside_inputs(self, settings: Settings) -> tuple[str, ...]:
        return () if self.wordnet == "none" else (wordnet_checksum(find_wordnet(settings.wordnet)),)

    def fit(self, sample: FitSample, settings: Settings) -> tuple[dict[str, Array], store.Meta]:
        """χ² needs labels only if there are more terms than places."""
        lexicon = None if self.wordnet == "none" else read_wordnet(find_wordnet(settings.wordnet))
        spec = self._spec()
        if sample.labels is None and self.select == "chi2":
            if len(candidates(spec, sample.documents, lexicon)) > self.size:
                return {}, {"reads_labels": True}
            spec = replace(spec, select="frequency")
        terms = fit_terms(spec, sample.documents, sample.labels, lexicon)
        return terms.arrays(), {"words": terms.words, "n_dims": terms.n_dims}

    def load(self, url: str) -> Callable[[Documents, Mapping[str, Rows]], Rows]:
        terms = TagVocabulary.from_arrays(self._spec(), store.read_meta(url)["words"], store.read(url))
        return lambda documents, earlier: terms.transform(documents)
