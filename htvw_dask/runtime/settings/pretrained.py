"""The settings under `pretrained`. docs/guides/deep.md explains each."""

from typing import Annotated, Literal

from pydantic import Field

from htvw_dask.runtime.settings.section import Section


class Pretrained(Section):
    #: A name on the Hugging Face Hub, or a folder.
    model: Annotated[str, Field(min_length=1)] = "facebook/dinov2-small"
    #: A branch, tag or commit on the Hub.
    revision: Annotated[str, Field(min_length=1)] | None = None
    precision: Literal["auto", "int8", "float32", "bfloat16"] = "auto"
    #: The whole photo is scaled to so many patches a side. None leaves it to the model, which may crop it.
    grid: Annotated[int, Field(ge=4, le=64)] | None = None
