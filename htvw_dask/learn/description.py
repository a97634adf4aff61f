"""model.json, which names a saved model's folder, and the upkeep of those folders."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from htvw_dask.errors import InputError
from htvw_dask.runtime.settings.schema import Settings
from htvw_dask.runtime.storage import files, store, writing
from htvw_dask.runtime.storage.claim import has_readers
from htvw_dask.runtime.storage.outputs import OutputFolder
from htvw_dask.runtime.upgrade import FORMAT_VERSION, current_settings, decoder_of

_FOLDER_NAME = "[0-9a-f]{12}"


def check_format(description: Any, location: str) -> None:
    """Refuse a run.json or model.json that a later release wrote."""
    version = description.get("format_version") if isinstance(description, Mapping) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{location} has format {version}, and this htvw reads up to {FORMAT_VERSION}; upgrade htvw"
        )


class ModelDescription(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format_version: int = FORMAT_VERSION
    #: Of the model's objects: a name beside model.json, or once that is read, the whole URL.
    folder: Annotated[str, Field(pattern=f"^{_FOLDER_NAME}$")]
    concepts: list[str]
    n_heads: Annotated[int, Field(ge=0, le=2)]
    settings: Settings
    decoder: int

    def __hash__(self) -> int:
        return hash(self.folder)

    def as_bytes(self) -> bytes:
        content = dict(self) | {"settings": self.settings.as_json()}
        return writing.json_bytes(content | {"checksum": store.fingerprint(content)}, indent=1)


def _read(run: str) -> ModelDescription:
    """Read model.json in a run folder or in a model folder. Format 1 gave it no checksum."""
    OutputFolder(run.removesuffix("/model"))
    for folder in (files.join(run, "model"), run):
        location = files.join(folder, "model.json")
        try:
            check_format(content := json.loads(files.read_bytes(location)), location)
            if "checksum" in content and content.pop("checksum") != store.fingerprint(content):
                raise ValueError("it fails its checksum")
            settings = Settings.model_validate(current_settings(content["settings"]))
            content["decoder"] = decoder_of(content)
            description = ModelDescription(
                **content | {"settings": settings.with_decoder(content["decoder"])}
            )
            return description.model_copy(update={"folder": files.join(folder, description.folder)})
        except (FileNotFoundError, NotADirectoryError):
            continue
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError, IsADirectoryError) as error:
            raise InputError(f"{location} is damaged; run `htvw run` again to write it anew") from error
    raise InputError(f"{run} holds no model; give the folder that a finished `htvw run` wrote")


def read_description(run: str) -> ModelDescription:
    if not ((description := _read(run)).concepts and description.n_heads):
        raise InputError(f"{run} has no concept left; add one in `htvw review`, and save")
    return description


def idle_models(run: str, now: float) -> list[str]:
    """List the folders in model/ that model.json does not name and that no `predict` is reading."""
    try:
        current = _read(run).folder
    except InputError:
        return []
    names = [name for name in files.children(files.join(run, "model")) if re.fullmatch(_FOLDER_NAME, name)]
    folders = [files.join(run, "model", name) for name in names]
    return [folder for folder in folders if folder != current and not has_readers(folder, now)]
