import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from htvw_dask.errors import InputError
from htvw_dask.index.features import wordnet
from htvw_dask.methods.text.relatedness import relatedness
from htvw_dask.methods.text.tokenising import STOP_WORDS
from htvw_dask.runtime.storage import store
from tests import small


@pytest.fixture
def unpacked(wordnet_folder, tmp_path):
    """The layout of WordNet's own archive."""
    (tmp_path / "dict").mkdir()
    for path in Path(wordnet_folder).iterdir():
        (tmp_path / "dict" / path.name).symlink_to(path)
    return tmp_path


def test_finding(unpacked, monkeypatch):
    expected = str(unpacked / "dict")
    assert wordnet.find_wordnet(str(unpacked)) == wordnet.find_wordnet(expected + "/") == expected
    monkeypatch.setenv("WNSEARCHDIR", expected)
    assert wordnet.find_wordnet(None) == expected
    with pytest.raises(InputError, match="typo"):
        wordnet.find_wordnet(str(unpacked / "typo"))
    (unpacked / "dict" / "verb.exc").unlink()
    with pytest.raises(InputError, match=r"lacks verb\.exc"):
        wordnet.find_wordnet(str(unpacked))


def test_absence_says_how_to_install(tmp_path, monkeypatch):
    monkeypatch.delenv("WNSEARCHDIR", raising=False)
    monkeypatch.setattr(wordnet, "DEBIAN_FOLDER", str(tmp_path))
    with pytest.raises(InputError, match=r"^.*apt install wordnet-base.*setting `wordnet`$"):
        wordnet.find_wordnet(None)


@pytest.mark.parametrize("name", ["data.noun", "index.noun"])
def test_a_file_cut_short_is_refused(unpacked, name):
    path = unpacked / "dict" / name
    lines = path.read_text().splitlines(keepends=True)
    path.unlink()
    path.write_text("".join(lines[:1000]))
    with pytest.raises(InputError, match="damaged"):
        wordnet.read_wordnet(str(path.parent))


def test_the_whole_database_is_read_once(lexicon, wordnet_folder):
    assert wordnet.read_wordnet(wordnet_folder) is lexicon
    assert len(lexicon.glosses) == 117_659
    dog = lexicon.senses("dog")[0]
    assert lexicon.glosses[dog].startswith("a member of the genus Canis")
    assert lexicon.related[dog, lexicon.senses("puppy")[0]]
    assert not lexicon.related[dog, lexicon.senses("car")[0]]


@pytest.mark.parametrize(
    ("form", "base"),
    [
        *[("geese", "goose"), ("churches", "church"), ("puppies", "puppy"), ("firemen", "fireman")],
        *[("swam", "swim"), ("smiled", "smile"), ("taller", "tall"), ("café", "cafe")],
        *[("ice creams", "ice_cream"), ("attorneys general", "attorney_general"), ("newyork", "new york")],
        *[("t shirts", "t-shirt"), ("st louis", "st. louis"), ("valentine’s day", "valentine's day")],
    ],
)
def test_forms_reach_their_base(lexicon, form, base):
    assert set(lexicon.senses(form)) & set(lexicon.senses(base))


@pytest.mark.parametrize("term", ["", "-", "d300", "東京", "हिन्दी", "🐶", "red car", "dogs " * 200])
def test_unknown_terms(lexicon, term):
    assert not lexicon.senses(term)


@pytest.mark.parametrize("word", ["dogs", "axes", "boss", "leaves", "better", "running", "hot_dogs", "xyzzy"])
def test_senses_agree_with_wordnets_own_program(lexicon, word):
    if not shutil.which("wn"):
        pytest.skip("WordNet's `wn` is not installed")
    overview = subprocess.run(["wn", word, "-over"], capture_output=True, text=True, check=False).stdout
    glosses = set(re.findall(r"^\d+\. .*? -- \((.*)\)$", overview, re.MULTILINE))
    assert {lexicon.glosses[sense] for sense in lexicon.senses(word)} == glosses


def test_relatedness_follows_its_formula(lexicon):
    glosses = [set(re.findall("[a-z]{2,}", gloss.lower())) - STOP_WORDS for gloss in lexicon.glosses]
    n_glosses = Counter(word for gloss in glosses for word in gloss)
    column = {word: i for i, word in enumerate(w for w, n in n_glosses.items() if 5 <= n <= 200)}
    glosses = [gloss & column.keys() for gloss in glosses]

    def sense_vector(sense):
        extended = glosses[sense].union(*(glosses[other] for other in lexicon.related[[sense]].indices))
        vector = np.zeros(len(column))
        for gloss in glosses:
            for word in gloss & extended:
                vector[[column[other] for other in gloss - {word}]] += 1
        return vector / np.linalg.norm(vector)

    terms = ["puppy", "kitten", "ocean"]
    vectors = np.array([sum(sense_vector(s) / r for r, s in enumerate(lexicon.senses(t), 1)) for t in terms])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    np.testing.assert_allclose(relatedness(terms, lexicon), vectors @ vectors.T, atol=1e-5)


def test_each_word_is_nearest_its_kin(lexicon):
    terms = ["sea", "ocean", "car", "truck", "tulip", "flowers", "guitar", "violin", "d300"]
    matrix = relatedness(terms, lexicon)
    assert (matrix - np.eye(9))[:8].argmax(axis=1).tolist() == [1, 0, 3, 2, 5, 4, 7, 6]
    assert matrix[8].tolist() == [0] * 8 + [1]
    assert np.linalg.eigvalsh(matrix).min() > -1e-6
    np.testing.assert_allclose(relatedness(["d300"] * 96 + terms, lexicon)[96:, 96:], matrix, atol=1e-5)
    assert relatedness(["d300"], lexicon).tolist() == [[1]]


def test_a_changed_wordnet_is_noticed_by_a_rerun(unpacked, table, tmp_path):
    def n_terms():
        features = {"tags": {"kind": "tags", "wordnet": "filter"}}
        config = {"features": features, "wordnet": str(unpacked), "learner": {"inputs": "features", "c": 1}}
        small.run(table, tmp_path / "run", config=config)
        return store.read_meta(str(next(tmp_path.glob("run/model/*/vocabulary/tags"))))["n_dims"]

    before, index = n_terms(), unpacked / "dict" / "index.noun"
    text = index.read_text()
    index.unlink()
    index.write_text(text.replace("\ndahlia ", "\ndahlix "))
    assert n_terms() == before - 1
