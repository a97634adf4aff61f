"""Index: from a collection's rows to a matrix and a graph for each feature. It learns from no label."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace

from htvw_dask.errors import InputError
from htvw_dask.index.backbones.network import Network, Networks, offer, pin
from htvw_dask.index.backbones.tokens import measure
from htvw_dask.index.catalog.examples import with_examples
from htvw_dask.index.catalog.gone import keep_copies, with_gone
from htvw_dask.index.catalog.pixel_cache import PixelCache, fits_in_budget
from htvw_dask.index.catalog.renames import follow_changes
from htvw_dask.index.catalog.stage import Catalog, catalog, notice_bands
from htvw_dask.index.describers import decodings_of
from htvw_dask.index.embed import Embedding, embed
from htvw_dask.index.encode.derived import derive
from htvw_dask.index.encode.items import list_items, settled_items
from htvw_dask.index.encode.pixels import PixelVectors, encode
from htvw_dask.index.encode.user_vectors import MatchedVectors, inspect_vectors, row_keys, user_matrix
from htvw_dask.index.extract import Extracted, extract
from htvw_dask.index.features.base import (
    DerivedFeature,
    PixelFeature,
    check_features,
    network_record,
    wanted_models,
)
from htvw_dask.index.features.prompts import text_feature, vector_of
from htvw_dask.index.features.user_vectors import reads_photos
from htvw_dask.index.graph import StoredGraph, build_graphs
from htvw_dask.index.photos import Index
from htvw_dask.index.run import OpenedRun
from htvw_dask.index.vocabulary import choose_basis, fit_vocabularies
from htvw_dask.methods.learning.prompts import ANYTHING
from htvw_dask.runtime.cache import Cache
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import store, writing
from htvw_dask.runtime.storage.matrix import Views
from htvw_dask.sources.answers.judgements import Hashes
from htvw_dask.sources.images.photos import Hashed
from htvw_dask.sources.table import PhotoTable

#: Is given the rows and the reason why each is skipped, and raises InputError to stop the job.
Check = Callable[[PhotoTable, Sequence[str]], None]
#: Gives the same rows with other labels, from their photos' hashes.
Relabel = Callable[[Hashes], PhotoTable]


def _check(rows: PhotoTable, reasons: Sequence[str], checks: Sequence[Check]) -> None:
    for check in checks:
        check(rows, reasons)
    if all(reason or row.split == "test" for row, reason in zip(rows.labels(), reasons, strict=True)):
        cause = reasons[0] or "it is a test photo"
        raise InputError(f"no photo outside the test split can be used, such as {rows[0].location}: {cause}")


def _measure(url: str, network: Network) -> None:
    store.write(url, {}, measure(network))


def _try_words(url: str, network: Network) -> None:
    store.write(url, {"vector": vector_of(network, ANYTHING[0])})


def _networks(cache: Cache, settings: Settings) -> Networks:
    """Have a worker try each model, so that one that cannot serve is refused before any photo is read."""
    networks = {name: pin(wanted) for name, wanted in wanted_models(settings).items()}
    offer(cache.runner, networks.values())
    calls = [(cache.url("vocabulary", network.identity_of_tokens), network) for network in networks.values()]
    shapes = zip(networks.items(), cache.ensure(_measure, calls), strict=True)
    if reader := networks.get(text_feature(settings) or ""):
        cache.ensure(_try_words, [(cache.url("words", reader.checksum), reader)])
    return {name: network.model_copy(update=shape) for (name, network), shape in shapes}


def _catalog(
    cache: Cache, settings: Settings, rows: PhotoTable, earlier: Index | None, hashed: Hashed | None
) -> tuple[Catalog, dict[str, MatchedVectors], Networks]:
    """Where no photo is opened, the user's vectors stand for its content."""
    matched = inspect_vectors(cache, settings, rows)
    keys, faults = row_keys(matched, len(rows))
    if keys is not None and not reads_photos(settings):
        return Catalog.of(rows, keys, faults), matched, {}
    check_features(settings, networks := _networks(cache, settings))
    describers = [f.describer(networks.get(name)) for name, f in settings.features_of(PixelFeature).items()]
    pixels = PixelCache.of(cache, [settings.images, *decodings_of(settings.images, describers)])
    to_fill = pixels if fits_in_budget(settings, pixels.folders, len(rows)) else PixelCache()
    listed = catalog(
        cache, rows, to_fill, earlier.items if earlier else None, hashed, settings.resources.requests_a_host
    )
    if not settings.images.bands:
        notice_bands(cache.journal, listed.rows)
    if any(faults):
        reasons = [first or second for first, second in zip(listed.reasons, faults, strict=True)]
        digests, keys = listed.by_row()
        listed = Catalog.of(listed.rows, digests, reasons, keys)
    return replace(listed, pixels=pixels.existing()), matched, networks


def _describe(run: OpenedRun, listed: Catalog, networks: Networks) -> tuple[PixelVectors, Extracted]:
    if not reads_photos(run.settings):
        return PixelVectors({}, {}), Extracted({}, {})
    with run.journal.stage("extract"):
        basis = choose_basis(run.cache, run.settings, listed, networks)
        vocabularies = {name: plan.vocabulary for name, plan in basis.plans.items()}
        vectors = PixelVectors.open(run, listed, vocabularies, networks)
        extracted = extract(run, listed, vectors.wanted(), basis.to_sample(), basis.n_kept)
    with run.journal.stage("vocabulary"):
        fit_vocabularies(run.cache, run.settings, basis, extracted.samples)
    return vectors, extracted


def _with_pixel_features(cache: Cache, found: Index, vectors: PixelVectors) -> Index:
    matrices = vectors.matrices(cache.root, found.items.digests)
    return replace(found, matrices=matrices, vocabularies=vectors.vocabularies(), computed=vectors.computed())


def _add_features(cache: Cache, settings: Settings, found: Index, matched: dict[str, MatchedVectors]) -> None:
    cache.used.update(cache.name(matrix.index) for matrix in found.matrices.values())
    found.items.is_settled = settled_items(cache, found)
    for name, user_vectors in matched.items():
        found.matrices[name] = user_matrix(cache, name, user_vectors, found.items)
        meta = {"n_dims": user_vectors.file.n_dims}
        found.vocabularies[name] = cache.put(cache.url("vocabulary", meta), {}, meta)
    for name, network in found.networks.items():
        stored_at = cache.put(cache.url("vocabulary", network), {}, network.model_dump())
        found.vocabularies[network_record(settings, name)] = stored_at
    for name in settings.features_of(DerivedFeature):
        for vocabulary, matrix in derive(cache, settings, found, name):
            found.vocabularies[name], found.matrices[name] = vocabulary, matrix


def graphed_views(settings: Settings, found: Index) -> Views:
    """Select the features that get a graph: those with a weight, which at least two photos have."""
    weighted = (name for name, recipe in settings.features.items() if recipe.weight)
    matrices = {name: found.matrices[name] for name in weighted if name in found.matrices}
    return {name: [matrix] for name, matrix in matrices.items() if matrix.present.sum() > 1}


def graph_and_embed(
    cache: Cache, settings: Settings, views: Views, *, shown: bool
) -> tuple[dict[str, StoredGraph], Embedding]:
    """Return each feature's graph in the last view, and the eigenmaps. Only `shown` stages get a bar."""
    if not (settings.uses_graph and views):
        return {}, Embedding()
    stage = cache.journal.stage if shown else nullcontext
    with stage("graph"):
        built = build_graphs(cache, settings, [matrix for matrices in views.values() for matrix in matrices])
    with stage("embed"):
        embedding = embed(cache, settings.graph, settings.seed, views, built)
    return {name: built[matrices[-1].fingerprint] for name, matrices in views.items()}, embedding


def index(
    run: OpenedRun,
    collection: str,
    rows: PhotoTable,
    *,
    checks: Sequence[Check] = (),
    relabel: Relabel | None = None,
    hashed: Hashed | None = None,
    refit: bool = False,
) -> None:
    """Set `run.index`, and keep it in the store. Nothing is redone before the `checks` have passed."""
    with run.journal.stage("catalog"):
        listed, matched, networks = _catalog(
            run.cache, run.settings, rows, earlier := run.last_index(), hashed
        )
        _check(rows, listed.reasons, checks)
        if refit and not run.cache.is_afresh:
            run.start_afresh()
            listed, matched, networks = _catalog(run.cache, run.settings, rows, earlier, hashed)
        if relabel:
            listed.rows = relabel(listed.by_row()).with_column("exif", listed.rows.arrow["exif"])
        rows = listed.rows
        run.cache.keep_origin()
        run.cache.put(run.cache.started, {})
    vectors, extracted = _describe(run, listed, networks)
    with run.journal.stage("encode"):
        encode(run.cache, run.settings, listed, vectors, extracted)
        for url in (stored.url for describer, stored in extracted.whole.items() if not describer.is_kept):
            writing.remove_below(url)
        items = list_items(run.settings, listed, vectors, row_keys(matched, len(rows))[0])
        _check(rows, items.reasons, checks)
        found = _with_pixel_features(run.cache, Index(collection, rows, items, {}, {}, networks), vectors)
        answered = (answers := follow_changes(run.journal, run.folder, earlier, found)).photos()
        keep_copies(run.cache, run.settings, found, answered, listed.pixels)
        if extended := with_gone(run.folder, earlier, found, answered, listed, vectors, matched):
            listed, matched = extended
            vectors = vectors.of(listed.digests)
            encode(run.cache, run.settings, listed, vectors, Extracted({}, {}))
            items = list_items(run.settings, listed, vectors, row_keys(matched, len(listed.rows))[0])
            found = _with_pixel_features(run.cache, replace(found, rows=listed.rows, items=items), vectors)
        if answers.examples:
            found.rows = with_examples(found, answers.examples)
        _add_features(run.cache, run.settings, found, matched)
    for model, ways in {networks[name].model: ways for name, ways in found.computed.items()}.items():
        run.journal.tell(f"{model}: computed with {'; '.join(ways)}")
    del listed, vectors, extracted, matched, earlier, extended
    graph_and_embed(run.cache, run.settings, graphed_views(run.settings, found), shown=True)
    run.keep_index(found)
