"""The behaviour and field types that all models share."""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from zarrtrail.models.errors import DataError

_PROBLEMS_SHOWN = 3
# Python spells undecodable bytes in a name as U+DC80 to U+DCFF. Other surrogates name no file.
_IN_NO_NAME = re.compile(r"[\0\ud800-\udc7f\udd00-\udfff]")
_OUTSIDE = re.compile(rf"^/|(^|/)\.\.(/|$)|{_IN_NO_NAME.pattern}")


def _wire_name(field: str) -> str:
    return "schema" if field == "schema_version" else to_camel(field)


def explain(error: ValidationError, prefix: str = "") -> str:
    """Pydantic's findings on one line, each with its key."""
    problems = []
    for found in error.errors()[:_PROBLEMS_SHOWN]:
        key = ".".join(str(part) for part in (prefix, *found["loc"]) if part != "")
        message = found["msg"].removeprefix("Value error, ")
        problems.append(f"{key}: {message}" if key else message)
    more = error.error_count() - len(problems)
    return "; ".join(problems) + (f"; and {more} more" if more else "")


class Model(BaseModel):
    """A frozen model whose wire form is camelCase JSON."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=_wire_name,
        validate_by_name=True,
        serialize_by_alias=True,
        ser_json_inf_nan="constants",
        defer_build=True,  # a command pays only for the models that it uses
    )

    @classmethod
    def from_dict(cls, value: Mapping[str, Any]) -> Self:
        """Validate the wire form. Raises `DataError`, which is a `ValueError`."""
        if not isinstance(value, Mapping):
            raise DataError(f"not a valid {cls.__name__}: expected a JSON object")
        if "schema_version" in cls.model_fields and type(value.get("schema")) is not int:
            raise DataError(f"not a valid {cls.__name__}: schema: a version number is required")
        try:
            return cls.model_validate(value, by_name=False)
        except ValidationError as error:
            raise DataError(f"not a valid {cls.__name__}: {explain(error)}") from None

    def to_dict(self) -> dict[str, Any]:
        """The wire form."""
        return self.model_dump(mode="json")


def require(condition: object, message: str) -> None:
    """State a cross-field rule inside a validator."""
    if not condition:
        raise ValueError(message)


def require_unique(values: Iterable[Hashable], what: str) -> None:
    listed = list(values)
    require(len(set(listed)) == len(listed), f"{what} must be unique")


def stays_inside(path: str) -> bool:
    """Whether a file can have this path, and it does not leave the folder that it starts from."""
    return bool(path) and not _OUTSIDE.search(path)


def _inside(path: str) -> str:
    if not stays_inside(path):
        raise ValueError(f"{path!r} is not a relative path that stays inside its root")
    return path


def _possible(path: str) -> str:
    require(not _IN_NO_NAME.search(path), "no file can have this name")
    return path


FilePath = Annotated[str, AfterValidator(_possible)]
InnerPath = Annotated[str, AfterValidator(_inside)]
Text = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=0)]
