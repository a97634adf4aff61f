import pytest

from htvw_dask.features import network
from tests.deep.toy_model import ToyModel, save_toy


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    """The folder of a small NumPy model, which takes the place of torch_model.py in this process."""
    network._load.cache_clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network, "check_extra", lambda: None)
        patch.setattr(network, "open_backend", ToyModel)
        yield save_toy(tmp_path_factory.mktemp("toy"), seed=0)
    network._load.cache_clear()
