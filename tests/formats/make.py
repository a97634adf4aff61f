"""Keep samples of what this release writes. Run it once for each new format version, never for an old one.

python -m tests.formats.make [NAME]...

It works in /archive, which must not exist yet, so that the samples name no folder of their maker's.
"""

import json
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import typer

import htvw_dask
from htvw_dask import cli
from htvw_dask.index.backbones import network
from htvw_dask.runtime.upgrade import FORMAT_VERSION
from tests import small
from tests.index.toy_model import ToyModel, save_toy

FOLDER = Path("/archive")
SHARED = {"images": {"size": 64}, "sample": {"descriptors": 2000}, "graph": {"projection": 8}}
RUNS = {
    "svm": small.SMALL["features"]
    | {
        "patches": {"descriptor": {"type": "patch", "colour": True, "mirror": True}, "words": 4, "pca": 6},
        "gist": {"kind": "gist"},
        "topics": {"kind": "topics", "of": ["gist", "tags"], "topics": 3},
    },
    "same-class": {"vlad": {"encoder": "vlad", "words": 2, "pca": 8}, "tags": {"kind": "tags"}},
}
EVERY_KIND = {
    "words": {"descriptor": small.DESCRIPTOR, "encoder": "localized-soft", "words": 8, "pca": 8},
    "gist": {"kind": "gist"},
    "photo": {"kind": "pretrained"},
    "patches": {"descriptor": {"type": "pretrained"}, "encoder": "vlad", "words": 2},
    "mine": {"kind": "vectors", "file": "mine.npy"},
    "tags": {"kind": "tags"},
    "telling": {"kind": "tags", "select": "chi2", "size": 2, "min_count": 1},
    "topics": {"kind": "topics", "of": ["gist", "tags"], "topics": 3},
}


def results():
    """A run and its predictions for each learner, without the store."""
    table = small.collection(Path("collection"), 20)
    for kind, features in RUNS.items():
        small.run(table, kind, config=SHARED | {"features": features, "learner": {"kind": kind}})
        htvw_dask.predict(kind, table, f"{kind}-predicted", quiet=True)
        shutil.rmtree(f"{kind}/store")
        Path(kind, "report.html").unlink()


def store():
    """A whole run folder with every kind of feature, and its exports."""
    table = small.collection(Path("collection"), 16)
    np.save("mine.npy", np.random.default_rng(0).normal(size=(16, 6)))
    Path("mine.txt").write_text("\n".join(row["path"] for row in small.read_rows(table)))
    config = SHARED | {
        "features": EVERY_KIND,
        "pretrained": {"model": "./" + save_toy(Path("toy"), seed=0)},
        "sample": {"descriptors": 200},
        "learner": {"folds": 2},
        "resources": {"descriptors_gb": 0},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network, "check_runnable", lambda *_: None)
        patch.setattr(network, "open_backend", ToyModel)
        small.run(table, "run", config=config)
    htvw_dask.export("run", "run.txt", format="imageclef")
    htvw_dask.export("run", "sidecars", format="xmp")


def reviewed():
    """A run after a review, of which the last answers are not saved, with the scores that it showed."""
    table = small.collection(Path("collection"), 24)
    features = {"words": EVERY_KIND["words"], "tags": {"kind": "tags"}}
    small.run(table, "run", config=SHARED | {"features": features, "sample": {"descriptors": 200}})
    with htvw_dask.open_run("run") as run:
        run.rename_concept("lake", "pond")
        run.set_threshold("trees", 0.3)
        run.answer("photos/003.jpg", "pond", True)
        run.save()
        for path, value in ("photos/007.jpg", True), ("photos/011.jpg", True), ("photos/015.jpg", False):
            run.answer(path, "mine", value)
        run.scores.to_csv("shown.csv")
    Path("run/report.html").unlink()


def interface():
    """The public names and flags."""
    commands = typer.main.get_command(cli.app).commands
    public = {
        "names": {name: small.parameters(getattr(htvw_dask, name)) for name in htvw_dask.__all__},
        "flags": {name: small.flags(command) for name, command in commands.items()},
    }
    Path("public.json").write_text(json.dumps(public, indent=1))


SAMPLES = {"": results, "-store": store, "-reviewed": reviewed, "-interface": interface}

if __name__ == "__main__":
    for suffix, make in SAMPLES.items():
        if make.__name__ in sys.argv[1:] or not sys.argv[1:]:
            target = Path(__file__).absolute().with_name(f"version-{FORMAT_VERSION}{suffix}")
            FOLDER.mkdir()
            with chdir(FOLDER):
                make()
                shutil.make_archive(str(target), "zip")
            shutil.rmtree(FOLDER)
