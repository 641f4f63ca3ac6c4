"""Marks on arguments, which set their limits and say what becomes of a secret in them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass, replace
from typing import Annotated, Any

from pydantic import BeforeValidator
from pydantic_core import core_schema

from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line
from bythebook.masking import Secrets

Mask = Callable[[str], str]

_SEARCHED_AT_ONCE, _OVERLAP = 256 * 1024, 4096  # bytes of a file

Id = Annotated[str, BeforeValidator(str)]  # it may be shortened, or be given as a UUID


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
    guess: bool = True  # False for a document, whose commands a wrong guess would spoil


@dataclass(frozen=True)
class Verbatim(Limited):
    """A file, or a value for commands. Masking would change it, so a secret in it is refused."""

    code: str = "invalid_argument"


@dataclass(frozen=True)
class Sent:
    """The argument travels as another `kind`, or under another `name`.

    `convert` is given the transport and the value. It runs where the caller is, as files are there.
    """

    convert: Callable[[Any, Any], object] | None = None
    kind: Any = None
    name: str = ""


class Unsent:
    """The argument, such as a callback, counts only where the store is at hand."""

    def __get_pydantic_core_schema__(self, source: Any, schema_of: Any) -> core_schema.CoreSchema:
        return core_schema.any_schema()


Outputs = Annotated[Mapping[str, Any] | None, Verbatim(code="invalid_output")]
Reason = Annotated[str, Text("reason")]
RequestId = Annotated[str | None, Unsent()]  # a server is given it in a header


def problems_in(errors: Any) -> str:
    found = [f"{'.'.join(map(str, error['loc']))}: {error['msg']}" for error in errors[:5]]
    return one_line("; ".join(found), 600)


def without_secrets(
    marks: Mapping[str, Text | Verbatim], given: Mapping[str, Any], secrets: Secrets
) -> dict[str, Any]:
    changed = dict(given)
    for name in marks.keys() & given.keys():
        mark = marks[name]
        value, keep = given[name], mark.keep if isinstance(mark, Text) else ()
        mask = secrets.mask if isinstance(mark, Text) and mark.guess else secrets.mask_sure
        try:
            masked = value and _masked(value, mask, keep)
        except RecursionError:
            raise Refused("invalid_argument", "The arguments are nested too deeply.") from None
        if masked != value:
            if isinstance(mark, Verbatim):
                raise Refused(
                    mark.code,
                    f"There is a secret in `{name}`, which would be stored as it is. Leave it out: "
                    "a command gets a secret from the environment, as a secret parameter.",
                )
            changed[name] = masked
    return changed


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
