import doctest

import numpy as np
import pytest

import htvw_dask


@pytest.mark.parametrize("name", [name for name in htvw_dask.__all__ if name != "__version__"])
def test_every_public_name_has_an_example_that_works(name, home):
    names = {"htvw_dask": htvw_dask, "np": np}
    example = doctest.DocTestParser().get_doctest(getattr(htvw_dask, name).__doc__, names, name, None, 0)
    report = []
    failed, attempted = doctest.DocTestRunner().run(example, out=report.append)
    assert attempted
    assert not failed, "".join(report)
