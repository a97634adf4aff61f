"""Have a worker read each concept's description, or else its name."""

from collections.abc import Sequence

import numpy as np

from htvw_dask.index.backbones.network import Network
from htvw_dask.index.features.prompts import checked_words, direction_of, learns_from_words, require_words
from htvw_dask.index.run import OpenedRun
from htvw_dask.methods.learning.prompts import Prompts, as_words
from htvw_dask.runtime.execution.tasks import Task
from htvw_dask.runtime.settings.schema import MAX_WORDS, Settings
from htvw_dask.runtime.storage import store
from htvw_dask.sources.rows import fold


def described_among(settings: Settings, concepts: Sequence[str]) -> dict[int, str]:
    """Give the descriptions, by their concept's number."""
    by_key = {fold(name): text for name, text in settings.descriptions.items()}
    return {c: by_key[fold(name)] for c, name in enumerate(concepts) if fold(name) in by_key}


def text_of(settings: Settings, concept: str) -> str:
    text = described_among(settings, [concept]).get(0, concept)
    return checked_words((as_words(text) or text)[:MAX_WORDS] if fold(text) == fold(concept) else text)


def _read(texts: dict[str, str], network: Network, n_dims: int) -> None:
    for url, text in texts.items():
        store.write(url, {"direction": direction_of(text, network, n_dims)})


def store_prompts(run: OpenedRun, concepts: Sequence[str]) -> str:
    """Return the URL for `read_prompts`, or "" if the run reads none. One task reads all that are new."""
    if not learns_from_words(settings := run.settings):
        return ""
    name, texts = require_words(settings, "a name"), [text_of(settings, concept) for concept in concepts]
    network, n_dims = run.index.networks[name], run.index.matrices[name].n_dims
    urls = [run.cache.url("words", network.identity_of_tokens, n_dims, text) for text in texts]
    if new := {
        url: text for url, text, meta in zip(urls, texts, store.find_all(urls), strict=True) if meta is None
    }:
        run.cache.compute([Task(_read, new, network, n_dims)], 1)
    arrays = {
        "directions": np.column_stack([store.read(url)["direction"] for url in urls]),
        "described": np.isin(np.arange(len(concepts)), list(described_among(settings, concepts))),
    }
    return run.cache.put(run.cache.url("words", name, arrays), arrays, {"feature": name})


def read_prompts(url: str) -> Prompts | None:
    return Prompts(store.read_meta(url)["feature"], **store.read(url)) if url else None
