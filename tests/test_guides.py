"""The commands of the guides, from start to end, as a user would type them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import small

pytestmark = pytest.mark.system
GUIDES = Path(__file__).parents[1] / "docs/guides"
LEAVES = {
    "photo-manager": ["sorted/*/*.jpg", "copies/*/*.jpg", "photos/*/*.jpg.xmp"],
    "research": ["results.parquet", "vectors.parquet"],
    "counting": ["counts.csv"],
    "pipeline": ["annotated/labels.csv"],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The guides share it, so that the features are computed once."""
    home = tmp_path_factory.mktemp("guides")
    table = small.collection(home / "source", 32)
    for number, row in enumerate(small.read_rows(table)):
        place = f"photos/{row['labels'].split(';')[0] or 'unlabelled'}" if number > 3 else "new-photos"
        (home / place).mkdir(parents=True, exist_ok=True)
        shutil.copy(table.parent / row["path"], home / place)
    rows = []
    for number, row in enumerate(small.read_rows(table)):
        site, is_deer = ("north", "south")[number % 2], "lake" in row["labels"]
        path = f"{site}/{'deer' * is_deer}{number}.jpg"
        small.plant(home / "survey" / path, (table.parent / row["path"]).read_bytes())
        rows.append({"path": path, "labels": "deer" * (is_deer and number < 16), "site": site})
    small.write_rows(home / "survey/photos.csv", rows)
    return home


@pytest.mark.parametrize("guide", LEAVES)
def test_a_guide_runs_from_start_to_end(folder, guide):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (GUIDES / f"{guide}.md").read_text(), re.DOTALL)
    for language, code in blocks:
        command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
    assert all(any(folder.glob(pattern)) for pattern in LEAVES[guide])
