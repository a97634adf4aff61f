"""Index, learn and publish each start from the store."""

import json
import shutil
import subprocess
import sys

import pytest
from pydantic import create_model

from htvw_dask.api.running import Request, run_steps
from htvw_dask.runtime.settings.recipes import KINDS, Descriptor, TopologySettings, kind_of
from htvw_dask.runtime.settings.schema import Images, Learner
from htvw_dask.runtime.storage.store import fingerprint
from tests import small

LEARN_AND_PUBLISH = """
import sys
from htvw_dask.runtime.execution.progress import Journal
from htvw_dask.index.run import OpenedRun
from htvw_dask.learn.step import learn
from htvw_dask.publish.step import publish
from htvw_dask.runtime.storage.claim import claimed

run = OpenedRun.from_store(sys.argv[1], Journal(quiet=True))
with claimed(run.folder, print) as claim:
    publish(run, learn(run), claim)
assert not {"dask", "distributed"} & set(sys.modules)
"""


def index(collection, out):
    return run_steps(
        Request(str(collection), str(out), small.SMALL, index_only=True), "threads", None, quiet=True
    )


def test_learning_from_an_index_needs_no_dask_and_no_photos(table, finished, tmp_path):
    copy = shutil.copytree(table.parent, tmp_path / "collection")
    index(copy / table.name, tmp_path / "run")
    assert not (tmp_path / "run" / "scores.csv").exists()
    shutil.rmtree(copy)
    subprocess.run([sys.executable, "-c", LEARN_AND_PUBLISH, tmp_path / "run"], check=True)
    small.assert_same_scores(finished, tmp_path / "run", 1e-6)


def test_an_index_needs_no_labels_and_a_run_reuses_it(table, tmp_path):
    for number, photo in enumerate(sorted(table.parent.glob("photos/*.jpg"))[:20]):
        small.plant(tmp_path / "album" / ("home", "trip")[number % 2] / photo.name, photo.read_bytes())
    small.plant(tmp_path / "album" / "home" / "broken.jpg")
    result = index(tmp_path / "album", tmp_path / "run")
    assert (result.concepts, result.n_scored, result.n_skipped) == ([], 20, 1)
    assert any("broken.jpg" in notice for notice in result.notices)
    small.run(tmp_path / "album", tmp_path / "run")
    stages = json.loads((tmp_path / "run" / "run.json").read_text())["stages"]
    assert all(stages[name]["reused"] for name in ("extract", "vocabulary", "encode", "graph", "embed"))


@pytest.mark.parametrize("section", [Images, Learner, Descriptor, TopologySettings, *KINDS])
def test_a_new_setting_changes_a_fingerprint_only_when_it_is_changed(section):
    given = {"kind": section} if isinstance(section, str) else {}
    given |= {"topics": {"of": "tags"}, "vectors": {"file": "vectors.npy"}}.get(section, {})
    today = kind_of(given) if given else section
    later = create_model("Later", __base__=today, novelty=(int, 3))
    assert fingerprint(later(**given)) == fingerprint(today(**given))
    assert fingerprint(later(**given, novelty=4)) != fingerprint(today(**given))
