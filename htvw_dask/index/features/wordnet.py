"""Find and read WordNet's database files: index.*, data.* and *.exc, as wndb(5WN) describes them."""

import hashlib
import os
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy import sparse

from htvw_dask.errors import InputError
from htvw_dask.methods.text.lexicon import ENDINGS, Lexicon, PartOfSpeech
from htvw_dask.runtime.storage import files

DEBIAN_FOLDER = "/usr/share/wordnet"
_FILES = [name for part in ENDINGS for name in (f"index.{part}", f"data.{part}", f"{part}.exc")]
_PART_OF_LETTER = {"n": "noun", "v": "verb", "a": "adj", "s": "adj", "r": "adv"}
_HOW_TO_INSTALL = (
    "install it with `apt install wordnet-base`, or unpack WordNet 3.0 from wordnet.princeton.edu "
    "and name its folder in the setting `wordnet`"
)


def find_wordnet(folder: str | None) -> str:
    """The database's folder: `folder` or its dict/; without one, $WNSEARCHDIR or Debian's."""
    roots = [folder] if folder else [root for root in (os.environ.get("WNSEARCHDIR"), DEBIAN_FOLDER) if root]
    for root in map(files.absolute, roots):
        for place in (root, files.join(root, "dict")):
            missing = [name for name in _FILES if not files.exists(files.join(place, name))]
            if not missing:
                return place
            if len(missing) < len(_FILES):
                raise InputError(f"WordNet in {place} lacks {missing[0]}: {_HOW_TO_INSTALL}")
    raise InputError(f"WordNet is not in {' or '.join(roots)}: {_HOW_TO_INSTALL}")


def wordnet_checksum(folder: str) -> str:
    contents = (files.read_bytes(files.join(folder, name)) for name in _FILES)
    return hashlib.sha256(b"".join(hashlib.sha256(data).digest() for data in contents)).hexdigest()


def read_wordnet(folder: str) -> Lexicon:
    """Read the folder that `find_wordnet` gave. A process parses the same files once."""
    return _parse(folder, wordnet_checksum(folder))


@lru_cache(maxsize=1)
def _parse(folder: str, checksum: str) -> Lexicon:
    try:
        number, glosses, related = _read_senses(folder)
        return Lexicon([_read_part(folder, part, number[part]) for part in ENDINGS], glosses, related)
    except (ValueError, LookupError) as error:
        raise InputError(f"WordNet in {folder} is damaged or cut short: {_HOW_TO_INSTALL}") from error


def _lines(folder: str, name: str) -> Iterator[str]:
    """The lines of a file without its licence, which is indented."""
    text = files.read_bytes(files.join(folder, name)).decode()
    return (line for line in text.splitlines() if line and line[0] != " ")


def _read_senses(folder: str) -> tuple[dict[str, dict[str, int]], list[str], sparse.csr_array]:
    """Each sense's number by part of speech and offset, the glosses, and the pointers between senses."""
    number: dict[str, dict[str, int]] = {part: {} for part in ENDINGS}
    glosses: list[str] = []
    target_offsets: list[str] = []
    target_letters: list[str] = []
    ends = [0]
    for part in ENDINGS:
        for line in _lines(folder, f"data.{part}"):
            # offset file type n_words (word id)... n_pointers (symbol offset part words)... frames | gloss
            head, gloss = line.split("|", 1)
            fields = head.split()
            first = 5 + 2 * int(fields[3], 16)
            end = first + 4 * int(fields[first - 1])
            number[part][fields[0]] = len(glosses)
            glosses.append(gloss.strip())
            target_offsets += fields[first + 1 : end : 4]
            target_letters += fields[first + 2 : end : 4]
            ends.append(len(target_offsets))
    pointers = zip(target_letters, target_offsets, strict=True)
    targets = [number[_PART_OF_LETTER[letter]][offset] for letter, offset in pointers]
    shape = (len(glosses), len(glosses))
    return number, glosses, sparse.csr_array((np.ones(len(targets), np.float32), targets, ends), shape=shape)


def _read_part(folder: str, part: str, number: dict[str, int]) -> PartOfSpeech:
    # lemma part n_senses ... offset...
    senses = {
        fields[0]: tuple(map(number.__getitem__, fields[-int(fields[2]) :]))
        for fields in map(str.split, _lines(folder, f"index.{part}"))
    }
    if not number or len({sense for own in senses.values() for sense in own}) < len(number):
        raise ValueError(f"index.{part} does not list the senses of data.{part}")
    irregular: dict[str, tuple[str, ...]] = {}
    for form, *bases in map(str.split, _lines(folder, f"{part}.exc")):
        irregular[form] = (*irregular.get(form, ()), *bases)
    return PartOfSpeech(senses, irregular, ENDINGS[part])
