import os
import shutil
import subprocess
import sys

import pytest

from tests.runtime.execution.processes import ROOT

SCRIPT = """
import numpy, htvw_dask.publish.step
from htvw_dask.methods.simd import half
print(half.__file__, half.from_half(half.to_half(numpy.ones((1, 2), "f4"))).sum())
"""


@pytest.mark.system
def test_an_install_with_no_place_for_the_cache_runs(tmp_path):
    """A file stands where each folder would go, which stops even root."""
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(ROOT / "htvw_dask", tmp_path / "htvw_dask", ignore=ignored)
    for marker in package.rglob("__init__.py"):
        marker.with_name("__pycache__").touch()
    env = {"HOME": os.devnull, "TMPDIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=env, text=True)
    assert output.strip() == f"{package}/methods/simd/half.py 2.0"
    assert not list(tmp_path.rglob("*.nb[ic]"))
