"""What every group of settings has in common."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)

    def without(self, *names: str) -> Self:
        """Put some settings back to their defaults, at which they count in no fingerprint."""
        return self.model_copy(update={name: type(self).model_fields[name].default for name in names})


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


#: One value, or a list of them.
Several = Annotated[tuple[T, ...], BeforeValidator(_listed), Field(min_length=1, max_length=16)]
Count = Annotated[int, Field(ge=1, strict=True)]
Positive = Annotated[float, Field(gt=0)]
