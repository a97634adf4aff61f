"""What every group of settings has in common."""

from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)
    #: The settings that format 1 put into fingerprints whatever their values. No other is ever added here.
    always_counted: ClassVar[str] = ""

    def identity(self, *left_out: str) -> dict[str, Any]:
        """Return what stands for these settings in a fingerprint. A new one counts once it is changed."""
        counted = self.always_counted.split()
        return {
            name: getattr(self, name)
            for name, field in type(self).model_fields.items()
            if name not in left_out and (name in counted or getattr(self, name) != field.default)
        }


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


#: One value, or a list of them.
Several = Annotated[tuple[T, ...], BeforeValidator(_listed), Field(min_length=1, max_length=16)]
Count = Annotated[int, Field(ge=1, strict=True)]
Positive = Annotated[float, Field(gt=0)]
