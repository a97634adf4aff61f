"""What both ways of training share. A head is a Scorer for the photos with tags, or for those without."""

from htvw_dask.methods.arrays import ranges_of
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import store

CONCEPTS_A_TASK = 12


def held_out_url(head: str) -> str:
    """The known items' held-out `values` lie apart from the head, since they grow with the training set."""
    return head + "-held-out"


def are_stored(cache: Cache, heads: list[str]) -> bool:
    cache.used.update(cache.name(held_out_url(url)) for url in heads)
    return None not in store.find_all([*heads, *map(held_out_url, heads)])


def head_features(settings: Settings, names: list[str]) -> list[list[str]]:
    """List each head's features: all of `names`, then those that need no tags, if they differ."""
    visual = [name for name in names if not settings.needs_tags(name)]
    return [names, visual] if 0 < len(visual) < len(names) else [names]


def concept_groups(n_concepts: int, most: int | None = None) -> list[range]:
    size = max(min(CONCEPTS_A_TASK, -(-n_concepts // 2)), -(-n_concepts // 16))
    return ranges_of(n_concepts, size if most is None else min(size, most))
