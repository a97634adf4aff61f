"""pLSA topics over other features."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from htvw_dask.index.features.base import DerivedFeature, Documents, FitSample
from htvw_dask.methods.arrays import Array, Rows, unit_rows
from htvw_dask.methods.text.plsa import fit_plsa, fold_in
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.settings.section import Count, Several
from htvw_dask.runtime.storage import store


def _counts(sources: Sequence[Rows]) -> Rows:
    """Put the sources side by side, each as a distribution that sums to 1 in every row that has it."""
    shares = [sparse.csr_array(rows) for rows in sources]
    shares = [sparse.diags_array(1 / np.maximum(rows.sum(axis=1), 1e-12)) @ rows for rows in shares]
    joined = sparse.hstack(shares, format="csr", dtype=np.float32)
    return joined if any(sparse.issparse(rows) for rows in sources) else joined.toarray()


class Topics(DerivedFeature):
    max_sample = 20_000

    kind: Literal["topics"]
    of: Several[str]
    topics: Annotated[Count, Field(le=1000)] = 100

    @property
    def sources(self) -> tuple[str, ...]:
        return self.of

    @property
    def can_be_source(self) -> bool:
        return True

    def fit(self, sample: FitSample, settings: Settings) -> tuple[dict[str, Array], store.Meta]:
        topics = fit_plsa(_counts(sample.sources), self.topics, settings.seed)
        return {"topics": topics}, {"n_dims": topics.shape[1]}

    def load(self, url: str) -> Callable[[Documents, Mapping[str, Rows]], Rows]:
        topics = store.read(url)["topics"]
        return lambda _, earlier: unit_rows(fold_in(_counts([earlier[name] for name in self.of]), topics))
