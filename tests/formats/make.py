"""Keep a sample of the current format. Run this once for each new format version, and never for an old one.

python -m tests.formats.make
"""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import htvw_dask
from htvw_dask.model import FORMAT_VERSION
from tests import small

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

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        table = small.collection(Path("collection"), 20)
        for kind, features in RUNS.items():
            small.run(table, kind, config=SHARED | {"features": features, "learner": {"kind": kind}})
            htvw_dask.predict(kind, table, f"{kind}-predicted", quiet=True)
            shutil.rmtree(f"{kind}/store")
            Path(kind, "report.html").unlink()
            for name in ("run.json", "origins.csv"):
                Path(kind, name).write_text(Path(kind, name).read_text().replace(folder, "/archive"))
        shutil.make_archive(str(Path(__file__).with_name(f"version-{FORMAT_VERSION}")), "zip")
