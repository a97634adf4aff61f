import os
import signal
from pathlib import Path

import pytest

DATA = Path(os.environ.get("HTVW_DATA", Path(__file__).parents[2] / "shared" / "data"))

# A shell starts a background job with Ctrl-C ignored. The commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of public research data: scene15/, mirflickr/, voc2007_lists/ and formats/."""
    if not DATA.is_dir():
        pytest.skip("the research data is absent; name its folder in HTVW_DATA")
    return DATA
