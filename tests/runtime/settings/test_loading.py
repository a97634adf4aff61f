import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from htvw_dask import InputError
from htvw_dask.runtime.settings.loading import as_yaml, load_settings, preset_names
from htvw_dask.runtime.settings.recipes import KINDS, kind_of
from htvw_dask.runtime.settings.schema import Settings


@pytest.mark.parametrize("preset", preset_names())
def test_a_printed_preset_loads_as_itself(preset, tmp_path):
    settings = load_settings(preset)
    (tmp_path / "own.yaml").write_text(as_yaml(settings))
    assert load_settings(tmp_path / "own.yaml") == settings


def test_overrides_change_one_value_add_and_remove_features():
    base = load_settings("topology")
    changed = load_settings("topology", ["features.words.topology.order=1", "graph.neighbours=7"])
    assert changed.features["words"].topology.order == 1 != base.features["words"].topology.order
    assert changed.features["words"].words == base.features["words"].words
    assert changed.graph.neighbours == (7,)
    swapped = load_settings("topology", ["features.own.kind=gist", "features.words=null"])
    assert list(swapped.features) == ["own"]


def test_a_file_is_laid_over_the_default_or_the_preset_it_extends():
    assert load_settings({"seed": 3}) == load_settings("default", {"seed": 3})
    assert list(load_settings({"features": {"g": {"kind": "gist"}}}).features) == ["g"]
    assert list(load_settings({"extends": "topology", "features": {"g": {"kind": "gist"}}}).features) == [
        "words",
        "g",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(encoding, tmp_path):
    (tmp_path / "own.yaml").write_bytes("# café\r\nseed: 4 \r\n\r\nlearner:\r\n  c: 1e1\r\n".encode(encoding))
    assert load_settings(tmp_path / "own.yaml") == load_settings({"seed": 4, "learner": {"c": [10]}})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("graph.neighbors=5", "graph.neighbors: there is no such setting; the nearest is graph.neighbours"),
        ("lerner.c=1", "the nearest is learner"),
        ("labels.form=none", "the nearest is labels.from"),
        ("features.words.topology.ordr=1", "the nearest is features.words.topology.order"),
        ("features.word.words=1", "there is no feature 'word'"),
        ("features.words.words=0", "features.words.words: must be greater than or equal to 1, got 0"),
        ("features.words.words=true", "features.words.words: must be a valid integer, got True"),
        ("features.words.pyramid=2by2", "features.words.pyramid: each level must be ROWSxCOLUMNS"),
        ("features.words.kind=sift", "features.words.kind: must be one of words, regions, gist,"),
        ("features.t={kind: topics, of: words}", "features.t.of: must name gist"),
        ("features.t={kind: topics}", "features.t.of: Field required"),
        ("learner.inputs=all", "learner.inputs: must be 'features', 'eigenmaps' or 'both', got 'all'"),
        ("learner.c=.nan", "learner.c: must be a finite number"),
        ("graph=5", "graph: must be a group"),
        ("seed", "--set takes KEY=VALUE"),
        ("seed=[", "--set seed, line 1: not valid YAML"),
    ],
)
def test_a_bad_setting_is_named_in_one_line(override, message):
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        load_settings("classic", [override])
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"seed: 1\nseed: 2\n", "line 2: not valid YAML: seed is given twice"),
        (b"graph:\n\tneighbours: 5\n", "line 2: not valid YAML"),
        (b"- seed\n", "must be `key: value` lines"),
        (b"extends: bset\n", "extends: must be one of"),
        (b"5: 1\n", "got 5"),
        (b"#" * 1_000_001, "at most 1,000,000 bytes"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused(text, message, tmp_path):
    (tmp_path / "own.yaml").write_bytes(text)
    with pytest.raises(InputError, match=re.escape(message)):
        load_settings(tmp_path / "own.yaml")


def test_every_setting_is_in_the_manual():
    def keys(section, prefix=""):
        for name, field in section.model_fields.items():
            key = prefix + (field.alias or name)
            nested = isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)
            yield from keys(field.annotation, f"{key}.") if nested else [key]

    manual = (Path(__file__).parents[3] / "docs/reference/settings.md").read_text()
    every = [
        key for section in (Settings, *(kind_of({"kind": kind}) for kind in KINDS)) for key in keys(section)
    ]
    assert [key for key in every if f"`{key}`" not in manual] == []
