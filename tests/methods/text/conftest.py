import pytest

from htvw_dask.errors import InputError
from htvw_dask.index.features.wordnet import find_wordnet, read_wordnet


@pytest.fixture(scope="session")
def wordnet_folder():
    try:
        return find_wordnet(None)
    except InputError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def lexicon(wordnet_folder):
    return read_wordnet(wordnet_folder)
