"""Own vectors on a real S3 server."""

import subprocess
import sys
from os import environ

import pytest

from tests.runtime.execution.minio import Minio
from tests.sources.test_vector_files import SAVERS, VALUES

pytestmark = pytest.mark.system

READ = """
import sys
from htvw_dask.sources.vectors.vector_files import open_vectors
for url in sys.argv[1:]:
    file, paths = open_vectors(url)
    print(len(paths), bool(file.stamp()), file.read(range(7, 20)).tolist())
"""


def test_each_format_is_read_in_slices(tmp_path):
    (folder := tmp_path / "files").mkdir()
    urls = [f"s3://archive/v/{SAVERS[name](folder).name}" for name in ("npy", "zarr 3", "parts", "columns")]
    with Minio(tmp_path) as minio:
        minio.upload(folder, "archive/v")
        printed = subprocess.check_output(
            [sys.executable, "-c", READ, *urls], env=environ | minio.env, text=True
        )
    assert printed.splitlines() == [f"23 True {VALUES[7:20].tolist()}"] * len(urls)
