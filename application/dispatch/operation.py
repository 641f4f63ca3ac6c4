"""An operation is a frozen model of what a caller asks for, with a method that handles it.

Marks on its fields set their limits, and say what becomes of a secret that is found in them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass, replace
from functools import cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SkipValidation, ValidationError
from pydantic_core import core_schema

from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line

Mask = Callable[[str], str]

_SEARCHED_AT_ONCE, _OVERLAP = 256 * 1024, 4096  # bytes of a file

Id = Annotated[str, BeforeValidator(str)]  # it may be shortened, or be given as a UUID
RequestId = Annotated[str | None, SkipValidation, Field(exclude=True)]


@dataclass(frozen=True)
class Limited:
    """`what` is the field's name in a refusal. With none, the field has no limit of its own."""

    what: str = ""
    limit: Callable[[Any, str], object] = limits.note

    def __get_pydantic_core_schema__(self, source: Any, schema_of: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_before_validator_function(self._checked, schema_of(source))

    def _checked(self, given: object) -> object:
        if self.what and given is not None:
            self.limit(given, self.what)
        return given


@dataclass(frozen=True)
class Name(Limited):
    """One short line that is not blank."""

    limit: Callable[[Any, str], object] = limits.name


@dataclass(frozen=True)
class Text(Limited):
    """Free text, in which secrets are masked at any depth, except under the keys to `keep`."""

    keep: tuple[str, ...] = ()


@dataclass(frozen=True)
class Verbatim(Limited):
    """A file, or a value for commands. Masking would change it, so a secret in it is refused."""

    code: str = "invalid_argument"


class Operation(BaseModel):
    """Its `handle(dispatcher)` returns the reply. A field with `exclude` is never sent."""

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid")

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise Refused("invalid_argument", problems_in(error.errors())) from None

    def masked(self, mask: Mask) -> Self:
        changed = without_secrets(type(self), vars(self), mask)
        return self.model_copy(update=changed) if changed else self

    def given(self) -> dict[str, Any]:
        """Defaults are left out, so that a new argument changes no request that leaves it alone."""
        fields = type(self).model_fields
        return {n: v for n, v in self if not fields[n].exclude and v != fields[n].default}


def problems_in(errors: Any) -> str:
    found = [f"{'.'.join(map(str, error['loc']))}: {error['msg']}" for error in errors[:5]]
    return one_line("; ".join(found), 600)


def without_secrets(model: type[BaseModel], given: Mapping[str, Any], mask: Mask) -> dict[str, Any]:
    """Those of the model's fields that masking changes."""
    changed = {}
    for name, mark in marks_of(model).items():
        value, keep = given.get(name), mark.keep if isinstance(mark, Text) else ()
        if value and (masked := _masked(value, mask, keep)) != value:
            if isinstance(mark, Verbatim):
                raise Refused(
                    mark.code,
                    f"There is a secret in `{name}`, which would be stored as it is. Leave it out: "
                    "a command gets a secret from the environment, as a secret parameter.",
                )
            changed[name] = masked
    return changed


@cache
def marks_of(model: type[BaseModel]) -> dict[str, Text | Verbatim]:
    marks = ((name, mark) for name, field in model.model_fields.items() for mark in field.metadata)
    return {name: mark for name, mark in marks if isinstance(mark, Text | Verbatim)}


def _masked(value: Any, mask: Mask, keep: tuple[str, ...]) -> Any:
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, bytes):
        return b"" if _holds_secret(value, mask) else value
    if isinstance(value, Mapping):
        return {k: each if k in keep else _masked(each, mask, keep) for k, each in value.items()}
    if isinstance(value, list | tuple):
        items = [_masked(each, mask, keep) for each in value]
        return items if isinstance(value, list) else tuple(items)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **_masked(vars(value), mask, keep))
    return value


def _holds_secret(content: bytes, mask: Mask) -> bool:
    """In parts that overlap, because masking takes far more memory than its text."""
    for start in range(0, len(content), _SEARCHED_AT_ONCE):
        text = content[max(start - _OVERLAP, 0) : start + _SEARCHED_AT_ONCE].decode(errors="ignore")
        if mask(text) != text:
            return True
    return False
