"""The `htvw` command. Each command imports what it needs, so that `--help` is instant."""

import json
import shlex
import signal
import sys
from typing import Annotated, Any

import typer

from htvw_dask.api.summaries import print_counts, print_evaluation, print_json, print_matches, summarise
from htvw_dask.errors import HtvwError, InputError
from htvw_dask.redaction import redact

app = typer.Typer(
    help="Learn your own concepts from labelled photos, and annotate the rest.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Collection = Annotated[
    str, typer.Argument(metavar="COLLECTION", help="A folder, a table or shards; a path or a URL.")
]
Run = Annotated[str, typer.Argument(metavar="RUN", help="The folder that `htvw run` wrote.")]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="local|threads|ADDRESS", help="Worker processes (the default), threads, or a cluster."
    ),
]
Workers = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="How many local workers; one a core by default.")
]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting.")
]
Out = Annotated[str, typer.Option(metavar="RUN", help="The run folder. Finished work in it is reused.")]
Preset = Annotated[
    str | None,
    typer.Option(metavar="PRESET|FILE", help="A preset or a YAML file. A run folder keeps its own without."),
]
Refit = Annotated[bool, typer.Option("--refit", help="Reuse nothing.")]
AllowMissing = Annotated[
    bool, typer.Option("--allow-missing", help="Go on although many of the last result's photos are gone.")
]
TableOverrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="table.KEY=VALUE", help="Say how to read the table.")
]
Top = Annotated[int, typer.Option(min=1, metavar="N", help="How many to list.")]
_INTERRUPTED = "interrupted; finished work is kept"
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object, for a failure too.")]


def _print_version(asked: bool) -> None:
    if asked:
        from htvw_dask import __version__

        print(f"htvw {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    out: Annotated[str, typer.Option(metavar="RUN", help="The run folder.")] = "htvw-demo",
    scheduler: Scheduler = None,
) -> None:
    """Make a small collection and run the whole job on it."""
    from htvw_dask.api import running
    from htvw_dask.api.demo import make_collection
    from htvw_dask.api.preflight import check_run_folder
    from htvw_dask.runtime.storage import files

    check_run_folder(files.absolute(out))
    table = make_collection(files.join(files.absolute(out), "demo-collection"))
    summarise(
        running.run(
            table, out, config="classic", overrides={"sample.descriptors": 50_000}, scheduler=scheduler
        )
    )
    print("This is no benchmark: all its photos are cut from the same two pictures.")
    print(f"To check and correct its labels: {shlex.join([sys.argv[0], 'review', out])}")


def _as_setting(concept: str) -> str:
    name, _, description = (part.strip() for part in concept.partition("="))
    if not name:
        raise InputError(f"--concept takes NAME or NAME=DESCRIPTION, got {concept!r}")
    return f"concepts.{name}.description={json.dumps(description or name, ensure_ascii=False)}"


@app.command()
def run(
    collection: Collection,
    out: Out,
    config: Preset = None,
    overrides: Overrides = None,
    concepts: Annotated[
        list[str] | None,
        typer.Option(
            "--concept",
            metavar="NAME[=DESCRIPTION]",
            help="A concept from words. A new run then uses deep-text.",
        ),
    ] = None,
    labels: Annotated[
        list[str] | None, typer.Option(metavar="TABLE", help="Judgements: path,concept,value.")
    ] = None,
    from_run: Annotated[
        str, typer.Option("--from", metavar="RUN", help="Take over its concepts, with all that was taught.")
    ] = "",
    scheduler: Scheduler = None,
    workers: Workers = None,
    refit: Refit = False,
    allow_missing: AllowMissing = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate disk, memory and time.")] = False,
    as_json: AsJson = False,
) -> None:
    """Learn a collection's concepts and annotate its photos."""
    from htvw_dask.api.running import Request, run_steps

    overrides = [*(overrides or ()), *map(_as_setting, concepts or ())]
    request = Request(
        collection, out, config, overrides, labels or (), refit, allow_missing, from_run=from_run
    )
    if dry_run:
        from htvw_dask.api.estimate import estimate

        text = str(estimate(request, workers))
        print_json({"estimate": text}) if as_json else print(text)
    else:
        summarise(run_steps(request, scheduler, workers), as_json=as_json)


@app.command()
def update(
    run: Run,
    collection: Annotated[
        str | None,
        typer.Option(metavar="NEW", help="Where the photos' folder or table is now, if it has moved."),
    ] = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    allow_missing: AllowMissing = False,
    as_json: AsJson = False,
) -> None:
    """Repeat a run with its own collection, settings, tables and answers. Only what is new costs time."""
    from htvw_dask.api import updating

    result = updating.update(run, scheduler, workers, collection=collection, allow_missing=allow_missing)
    summarise(result, as_json=as_json)


@app.command()
def index(
    collection: Collection,
    out: Out,
    config: Preset = None,
    overrides: Overrides = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    refit: Refit = False,
    allow_missing: AllowMissing = False,
    as_json: AsJson = False,
) -> None:
    """Compute the photos' features only. It needs no labels, and takes no folder's name for one."""
    from htvw_dask.api.running import Request, run_steps

    request = Request(
        collection,
        out,
        config,
        overrides or (),
        (),
        refit,
        allow_missing,
        index_only=True,
        folders_are_labels=False,
    )
    summarise(run_steps(request, scheduler, workers), as_json=as_json)


@app.command()
def review(
    run: Run,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="Any free one by default.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    address: Annotated[str, typer.Option(metavar="URL", help="By which a proxy lets you reach it.")] = "",
) -> None:
    """Check and correct a run's labels in a local web page, or teach it concepts from nothing."""
    from htvw_dask.api.reviewing import Review, open_run
    from htvw_dask.review.server import serve

    def announce(url: str) -> None:
        print(
            f"{url}\nEvery answer is kept at once. Ctrl-C stops the page, and saves the results.", flush=True
        )

    if isinstance(opened := open_run(run), Review) and (advice := opened.gallery.advice_if_moved()):
        print(f"notice: {advice}", file=sys.stderr)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, signal.default_int_handler)  # a closed terminal ends it as Ctrl-C does
    serve(opened, port, announce, open_browser=not no_browser, address=address)


@app.command()
def count(
    run: Run,
    by: Annotated[
        str | None, typer.Option(metavar="folder|month|COLUMN", help="Count each group on its own.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say how many photos show each concept, with 95% ranges for those that were measured in a review."""
    from htvw_dask.api import counting

    print_counts(counting.count(run, by), as_json=as_json)


@app.command()
def predict(
    run: Run,
    collection: Collection,
    out: Annotated[str, typer.Option(metavar="FOLDER", help="Where the tables go.")],
    vectors: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]FILE", help="The new photos' own vectors, for a feature of kind vectors."
        ),
    ] = None,
    pretrained: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME|FOLDER", help="Where the run's pretrained model is, if it has moved."),
    ] = None,
    precision: Annotated[
        float | None, typer.Option(metavar="P", help="Aim for this share of right labels, such as 0.9.")
    ] = None,
    only_new: Annotated[
        bool, typer.Option("--only-new", help="Add new or changed photos to the folder's predictions.")
    ] = False,
    overrides: TableOverrides = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    allow_missing: AllowMissing = False,
    as_json: AsJson = False,
) -> None:
    """Annotate new photos with a run's model."""
    from htvw_dask.api import prediction

    options: dict[str, Any] = {
        "vectors": vectors or (),
        "pretrained": pretrained,
        "precision": precision,
        "overrides": overrides or (),
        "only_new": only_new,
        "workers": workers,
        "allow_missing": allow_missing,
    }
    summarise(prediction.predict(run, collection, out, scheduler=scheduler, **options), as_json=as_json)


@app.command()
def evaluate(
    scores: Annotated[str, typer.Argument(metavar="SCORES", help="A scores.csv, or its folder.")],
    truth: Annotated[str, typer.Option(metavar="COLLECTION", help="Its test split is used, if it has one.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    overrides: TableOverrides = None,
) -> None:
    """Measure scores against a labelled collection."""
    from htvw_dask.api import evaluation

    metrics = evaluation.evaluate(scores, truth, overrides=overrides or ())
    if as_json:
        print(json.dumps(metrics, indent=1))
    else:
        print_evaluation(metrics)


@app.command()
def export(
    run: Run,
    format: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="xmp, folders, imagefolder, webdataset; parquet, coco, vectors, judgements, imageclef.",
        ),
    ],
    out: Annotated[str, typer.Option(metavar="PATH", help="A folder for the first four, else a file.")],
    concepts: Annotated[
        list[str] | None, typer.Option("--concept", metavar="NAME", help="Only this concept.")
    ] = None,
    min_score: Annotated[float | None, typer.Option(metavar="S", help="Only labels from this score.")] = None,
    top: Annotated[int | None, typer.Option(metavar="N", help="Only the best of each concept.")] = None,
    distinct: Annotated[bool, typer.Option("--distinct", help="Leave out near-duplicates.")] = False,
    merge: Annotated[bool, typer.Option("--merge", help="xmp: add to other programs' sidecars too.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="xmp: take our predictions out again.")] = False,
    copy: Annotated[bool, typer.Option("--copy", help="folders: copies instead of links.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="xmp, folders: count, and write nothing.")
    ] = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Write a run's labels for other programs. No photo is changed."""
    from htvw_dask.api import exporting

    options: dict[str, Any] = {
        "concepts": concepts or (),
        "min_score": min_score,
        "top": top,
        "distinct": distinct,
    }
    options |= {"merge": merge, "remove": remove, "copy": copy, "dry_run": dry_run}
    summary = exporting.export(run, out, format=format, scheduler=scheduler, workers=workers, **options)
    done = "cleared of predictions in" if remove else "exported to"
    print(f"{summary.written} photos {'would be ' * dry_run}{done} {redact(out)}")
    if summary.kept and format in ("imagefolder", "webdataset"):
        print(f"{summary.kept} left out: the photo cannot be read")
    elif summary.kept and format == "folders":
        print(f"{summary.kept} left as they were: the photo is gone, or a file of yours has its name")
    elif summary.kept and merge:
        print(f"{summary.kept} left as they were: the sidecar is no XMP, or is behind a link")
    elif summary.kept:
        print(f"{summary.kept} left as they were: the sidecar is not ours, was edited, or is behind a link")
        print("--merge adds the keywords to such sidecars, and keeps all else in them")


@app.command()
def similar(
    run: Run,
    photo: Annotated[str, typer.Argument(metavar="PHOTO", help="Any picture, or a path as in scores.csv.")],
    top: Top = 10,
    as_json: AsJson = False,
) -> None:
    """List the collection's photos that look most like one example, best first."""
    from htvw_dask.api import similarity

    print_matches(similarity.similar(run, photo, top=top), as_json=as_json)


@app.command()
def search(
    run: Run,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="Such as: a red tractor.")],
    top: Top = 10,
    as_json: AsJson = False,
) -> None:
    """List the photos that match some words, best first. It needs a run or an index of deep-text."""
    from htvw_dask.api import searching

    found = searching.search(run, text, top=top)
    if not found.n_good:
        print("notice: nothing matches well; these are only the nearest", file=sys.stderr)
    print_matches(found.matches, as_json=as_json, n_good=found.n_good)


@app.command()
def status(run: Run, as_json: AsJson = False) -> None:
    """Show how far a job is, or that it is finished, and each stage's size and time."""
    from htvw_dask.api import upkeep

    text, fields = upkeep.status(run)
    print_json(fields) if as_json else print(redact(text))


@app.command()
def clean(
    run: Run,
    verify: Annotated[
        bool, typer.Option("--verify", help="Read the store, and drop what is damaged.")
    ] = False,
) -> None:
    """Drop the stored work that the last run did not use. Results and model stay."""
    from htvw_dask.api import upkeep

    print(upkeep.clean(run, verify=verify))


@app.command()
def config(
    preset: Annotated[str, typer.Argument(metavar="[PRESET]", help="A preset or a YAML file.")] = "default",
    overrides: Overrides = None,
) -> None:
    """Print a preset with every setting, as YAML to edit and pass to --config."""
    from htvw_dask.runtime.settings.loading import as_yaml, load_settings, preset_names

    settings = load_settings(preset, overrides or ())
    print(f"# The presets are {', '.join(preset_names())}.\n{as_yaml(settings)}", end="")


@app.command()
def download(
    presets: Annotated[list[str], typer.Argument(metavar="PRESET...", help="Presets or YAML files.")],
) -> None:
    """Fetch the presets' pretrained models now, to work without a network later, and print their folders."""
    from htvw_dask.index.backbones.network import folder_of
    from htvw_dask.index.features.base import wanted_models
    from htvw_dask.runtime.settings.loading import load_settings

    wanted = (model for preset in presets for model in wanted_models(load_settings(preset)).values())
    for folder in dict.fromkeys(map(folder_of, wanted)):
        print(folder)


def _fail_as_json(message: str, status: object) -> None:
    if "--json" in sys.argv:
        print_json({"error": message, "exit_status": status}, ok=False)


def main() -> None:
    """Exit with 0 when done, 2 for bad input or settings, 1 after a failure and 130 when interrupted."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # as cleanly as Ctrl-C
    try:
        app(prog_name="htvw")
    except SystemExit as leaving:
        if leaving.code in (130, 143):
            print(_INTERRUPTED, file=sys.stderr)
        if leaving.code:  # Typer leaves while it handles a wrong use, and has printed that
            _fail_as_json(
                getattr(leaving.__context__, "format_message", lambda: _INTERRUPTED)(), leaving.code
            )
        raise
    except (HtvwError, OSError) as error:
        message, status = redact(" ".join(str(error).splitlines())), 2 if isinstance(error, InputError) else 1
        print(f"error: {message}", file=sys.stderr)
        _fail_as_json(message, status)
        sys.exit(status)
    except Exception as error:
        _fail_as_json(repr(error), 1)
        raise
    finally:
        signal.signal(signal.SIGTERM, before)
