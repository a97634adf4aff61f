"""From a preset or a YAML file, and overrides, to checked settings."""

import difflib
import os
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from htvw_dask.errors import InputError
from htvw_dask.runtime.settings.recipes import kind_of
from htvw_dask.runtime.settings.schema import Concept, Settings, TableSettings
from htvw_dask.runtime.upgrade import current_settings

_PACKAGE = Path(__file__).parents[2]
#: A wheel carries the checkout's configs/ inside the package.
PRESETS = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "configs"
MAX_FILE_BYTES = 1_000_000

Config = str | os.PathLike[str] | Mapping[str, Any]
Overrides = Mapping[str, Any] | Iterable[str]


class _Loader(yaml.SafeLoader):
    """Refuses a key that is given twice, where YAML would silently keep the later one."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{origin}{line}: not valid YAML: {error.problem}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{origin}: not readable as YAML; save it as UTF-8 text") from error


def _read(config: Config) -> dict[str, Any]:
    if isinstance(config, Mapping):
        return dict(config)
    name = os.fspath(config)
    path = PRESETS / f"{name}.yaml" if name in preset_names() else Path(name).expanduser()
    if not path.is_file():
        raise InputError(
            f"{name} is neither a file nor a preset; the presets are {', '.join(preset_names())}"
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{name}: a settings file may have at most {MAX_FILE_BYTES:,} bytes")
    tree = _parse(path.read_bytes(), name)
    if not isinstance(tree, dict | None):
        raise InputError(f"{name}: settings must be `key: value` lines, got a {type(tree).__name__}")
    return tree or {}


def _merge(base: Any, change: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(change, Mapping)):
        return change
    return base | {key: _merge(base.get(key), value) for key, value in change.items()}


def _resolve(config: Config) -> dict[str, Any]:
    """Lay the settings over the presets that they extend, or else over `default`.

    Settings that bring their own features get only the learner's settings of `classic`.
    """
    tree = current_settings(_read(config))
    if config == "classic":
        return tree
    named = tree.pop("extends", None) or []
    parents = named if isinstance(named, list) else [named]
    if unknown := [parent for parent in parents if parent not in preset_names()]:
        raise InputError(f"extends: must be one of {', '.join(preset_names())}, got {unknown[0]!r}")
    base = reduce(_merge, map(_resolve, parents or ["classic" if "features" in tree else "default"]))
    if not parents and "features" in tree:
        del base["features"]
    return dict(_merge(base, tree))


def _pairs(overrides: Overrides) -> Iterable[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        yield from overrides.items()
        return
    for text in overrides:
        key, equals, value = text.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set takes KEY=VALUE, got {text!r}")
        yield key.strip(), _parse(value, f"--set {key}")


def _explain(error: Mapping[str, Any], tree: Mapping[str, Any]) -> str:
    location = list(error["loc"])
    key = ".".join(str(part) for part in location if isinstance(part, str) and part != "[key]")
    if error["type"] == "extra_forbidden":
        section: Any = kind_of(tree["features"][location[1]]) if location[0] == "features" else Settings
        section = Concept if location[0] == "concepts" else section
        for part in location[2 * (location[0] in ("features", "concepts")) : -1]:
            section = section.model_fields[part].annotation
        assert issubclass(section, BaseModel)
        known = [field.alias or name for name, field in section.model_fields.items()]
        closest = difflib.get_close_matches(str(location[-1]), known, n=1, cutoff=0)[0]
        return f"{key}: there is no such setting; the nearest is {'.'.join([*location[:-1], closest])}"
    if error["type"] == "kind":
        return f"{key}.kind: {error['msg']}, got {error['input']['kind']!r}"
    if error["type"] == "model_type":
        return f"{key}: must be a group of `key: value` settings, got {error['input']!r:.60}"
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    received = "" if isinstance(error["input"], dict) else f", got {error['input']!r:.60}"
    return f"{key}: {message}{received}".removeprefix(": ")


def load_settings(config: Config = "default", overrides: Overrides = ()) -> Settings:
    tree = _resolve(config)
    for key, value in _pairs(overrides):
        parts = key.split(".")
        if parts[0] == "concepts" and len(parts) > 3:  # a concept's name may hold dots
            parts[1:-1] = [".".join(parts[1:-1])]
        features = tree.get("features")
        # A mistyped name would otherwise add a whole feature in silence.
        if parts[0] == "features" and len(parts) > 1 and isinstance(features, dict):
            adds = isinstance(value, Mapping) if len(parts) == 2 else parts[2:] == ["kind"]
            if parts[1] not in features and not adds:
                names = ", ".join(map(str, features))
                raise InputError(f"{key}: there is no feature {parts[1]!r}; the features are {names}")
        for part in reversed(parts):
            value = {part: value}
        tree = _merge(tree, value)
    if isinstance(features := tree.get("features"), Mapping):
        tree["features"] = {name: recipe for name, recipe in features.items() if recipe is not None}
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise InputError(_explain(error.errors()[0], tree)) from error


def preset_for(overrides: Overrides) -> str:
    """Choose a new run's preset: the default, or the one that reads words if a concept has a description."""
    concepts = {key: value for key, value in _pairs(overrides) if key.partition(".")[0] == "concepts"}
    return "deep-text" if load_settings("default", concepts).descriptions else "default"


def load_table_settings(overrides: Overrides) -> TableSettings:
    """Read the overrides of a command that takes all other settings from a run."""
    pairs = dict(_pairs(overrides))
    if other := [key for key in pairs if key.partition(".")[0] != "table"]:
        raise InputError(f"{other[0]}: only table.* can be set here; the other settings are the run's")
    return load_settings("default", pairs).table if pairs else TableSettings()


def as_yaml(settings: Settings) -> str:
    return yaml.safe_dump(settings.as_json(), sort_keys=False, default_flow_style=None, width=110)
