"""htvw removes or replaces only what it can show that it wrote."""

import json
import os
import random
import re
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from fsspec.implementations.local import LocalFileSystem

import htvw_dask
from htvw_dask.runtime.storage import writing
from tests import small
from tests.small import plant, snapshot

TABLE = "photos/collection.csv"
RUN, PREDICT = f"run {TABLE} --out out", f"predict run {TABLE} --out out"


@pytest.mark.parametrize(
    ("planted", "line", "named"),
    [
        ("album/model/anna.jpg", "run album --out album", "album/model"),
        ("out/store/vectors/stock.csv", RUN + " --refit", "out/store"),
        ("out/store/hashes/a/record.json", "clean out", "out"),
        ("out/store", RUN, "out/store"),
        ("out/model/model.json", RUN, "out/model"),
        ("out/scores.csv", RUN, "out/scores.csv"),
        ("out/scores.csv/inside", RUN, "out/scores.csv"),
        ("out/origins.csv", RUN, "out/origins.csv"),
        ("out/run.json", RUN, "out/run.json"),
        ("out/scores.csv", PREDICT, "out/scores.csv"),
        ("out/report.html", "demo --out out", "out/report.html"),
        ("out/demo-collection/photos/007.jpg", "demo --out out", "007.jpg"),
        ("run/annotations.csv", f"run {TABLE} --out run", "run/annotations.csv"),
        ("notes.txt", "export run --format imageclef --out notes.txt", "notes.txt"),
        ("notes.txt", "export run --format imageclef --out album/dog/000.jpg", "000.jpg"),
        ("notes.txt", "export run --format imageclef --out run/scores.csv", "scores.csv"),
        ("notes.txt", "run album --out album/dog", "album/dog"),
    ],
)
def test_what_is_in_the_way_is_named_and_nothing_changes(home, htvw, planted, line, named):
    plant(planted)
    before = snapshot(home)
    status, error = htvw(line)
    assert (status, len(error.splitlines())) == (2, 1)
    assert named in error
    assert snapshot(home) == before


def test_a_copy_of_one_of_our_tables_is_the_users(home, htvw):
    plant("out/annotations.csv", Path("run/annotations.csv").read_bytes())
    assert htvw(PREDICT)[0] == 2
    os.remove("out/annotations.csv")
    assert [htvw(line)[0] for line in (PREDICT, PREDICT, RUN)] == [0, 0, 2]


def test_a_folder_without_its_ledger_is_known_by_its_content(home, htvw):
    assert htvw(PREDICT)[0] == 0
    for folder in "out", "run":
        os.remove(f"{folder}/.htvw.json")
    assert htvw(f"run {TABLE} --out run --set learner.c=2")[0] == 0
    plant("out/scores.csv", b"path,dog\nmine.jpg,0.5\n")
    assert htvw(PREDICT)[0] == 2


def test_notes_inside_a_run_folder_outlast_every_command(home, htvw):
    model, stored = next(Path("run/model").glob("*/heads/0")), next(Path("run/store/fits").glob("*/*"))
    notes = [folder / "notes.txt" for folder in (model, stored, *model.parents[:4], *stored.parents[:3])]
    notes += [Path("run/model/best/heads/0/record.json"), Path("run/holiday.0123abcd.partial")]
    for note in notes:
        plant(note)
    for line in (
        f"run {TABLE} --out run --set learner.c=2",
        "clean run --verify",
        f"run {TABLE} --out run --refit",
    ):
        assert htvw(line)[0] == 0
    assert {note.read_bytes() for note in notes} == {b"somebody's work"}
    assert [path.name for folder in (model, stored) for path in folder.iterdir()] == ["notes.txt"] * 2


def test_results_may_lie_among_the_photos(home, htvw):
    assert [htvw("run album --out album")[0] for _ in range(2)] == [0, 0]
    assert htvw("run album --out album/results")[0] == 0
    shutil.copy("album/dog/000.jpg", "album/results")
    assert "holds 1 of the collection's photos" in htvw("run album --out album/results")[1]


def test_only_one_module_changes_files():
    changing = re.compile(
        r"\b(os\.(remove|unlink|rmdir|replace|rename)|shutil\.(rmtree|move|copy\w*))\b"
        r"|\.(rm|rm_file|mv|cp_file|put_file|pipe_file|unlink|write_text|write_bytes|to_csv|to_parquet)\("
        r"""|\bopen\([^)]*"[wax]b?"\)|fs\.touch"""
    )
    sources = Path(htvw_dask.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if changing.search(path.read_text())] == ["writing.py"]


class KilledError(Exception):
    pass


def kill_before(step, patch):
    """From this change outside the store on, no change reaches the disk, as if the process were gone."""
    steps, killed = count(), []

    def guarded(function):
        def call(*arguments, **options):
            path = next(str(argument) for argument in arguments if isinstance(argument, str | Path))
            if killed or (not re.search(r"/(store|model/\w{12})/", path) and next(steps) == step):
                killed.append(path)
                raise KilledError
            return function(*arguments, **options)

        return call

    patch.setattr(writing, "open", guarded(open), raising=False)
    patch.setattr(os, "replace", guarded(os.replace))
    patch.setattr(LocalFileSystem, "rm_file", guarded(LocalFileSystem.rm_file))


def assert_one_whole_result(htvw, tables):
    """Each table has another number of photos, so files of different runs cannot agree."""
    assert htvw("status run")[0] == 0
    description = json.loads(Path("run/run.json").read_text())
    counts = {len(small.read_rows(table)) for table in Path("run").glob("*.csv") if table.name in tables}
    assert counts == {description["photos"]["scored"]}
    assert json.loads(Path("run/model/model.json").read_text())["settings"] == description["settings"]
    assert len(htvw_dask.similar("run", "album/dog/000.jpg", top=2)) == 2
    if Path("out/.htvw.json").exists():
        assert htvw("export out --format imageclef --out out.txt")[0] == 0
        assert len({len(small.read_rows(f"out/{name}")) for name in tables[:3]}) == 1


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("seed", range(int(os.environ.get("HTVW_SEEDS", 2))))
def test_no_foreign_byte_changes_and_one_result_stays_whole(home, htvw, monkeypatch, seed):
    rng, rows = random.Random(seed), small.read_rows(TABLE)
    tables = "scores.csv", "annotations.csv", "photos.csv", "origins.csv"
    for size in range(20, 24):
        small.write_rows(f"photos/{size}.csv", rows[:size])
    foreign = {Path(name): content for name, content in snapshot(home).items() if not name.startswith("run/")}
    names = [*tables, "notes.txt", "a.jpg", "model.json", "record.json.bak", "x.0123abcd.partial", "c/0/mine"]
    for _ in range(8):
        folders = [Path(), Path("out"), *(path for path in sorted(Path("run").rglob("*")) if path.is_dir())]
        for folder in rng.choices(folders, [0.5 ** len(folder.parts) for folder in folders], k=5):
            with suppress(OSError):
                if not (path := folder / rng.choice(names[4 * (folder.name == "out") :])).exists():
                    plant(path, content := rng.randbytes(20))
                    foreign[path] = content
        size = rng.randrange(20, 24)
        run = f"run photos/{size}.csv --out run --set learner.c={size}"
        export = (
            f"export run --format imageclef --out {rng.choice(['run.txt', *map(str, list(foreign)[-2:])])}"
        )
        lines = [run, run, run + " --refit", f"predict run photos/{size}.csv --out out", "clean run", export]
        with monkeypatch.context() as patch, suppress(KilledError):
            kill_before(rng.randrange(32), patch)
            assert htvw(rng.choice(lines))[0] in (0, 2)
        assert {path: path.read_bytes() for path in foreign} == foreign
        assert_one_whole_result(htvw, tables)
