"""What a browser sends: how much of it is read, and how its fields are taken."""

from typing import Annotated

from fastapi import Depends, Form, Request
from pydantic import AfterValidator
from starlette.datastructures import FormData, UploadFile

MIB = 1024 * 1024

_TYPED = ("text", "note", "reason", "report", "value")  # a form has at most one


def unix_lines(text: str) -> str:
    """A browser ends a field's lines with CR LF, whatever was typed."""
    return text.replace("\r\n", "\n")


async def _fields(request: Request) -> FormData:
    return await request.form()


Fields = Annotated[FormData, Depends(_fields)]  # for those whose names come from a protocol
Text = Annotated[str, AfterValidator(unix_lines), Form()]
Field = Annotated[str, AfterValidator(str.strip), Form()]


def typed_in(form: FormData) -> str:
    """What would be lost if the form were refused."""
    return unix_lines("".join(str(form.get(name, "")) for name in _TYPED))


def prefixed(form: FormData, prefix: str) -> dict[str, str]:
    """A browser sends every field, so one that is left blank counts as not given."""
    return {
        name.removeprefix(prefix): unix_lines(value).strip()
        for name, value in form.items()
        if name.startswith(prefix) and isinstance(value, str) and value.strip()
    }


def chosen(form: FormData) -> list[UploadFile]:
    """A field in which no file was chosen is sent too, with no name."""
    return [f for f in form.getlist("files") if isinstance(f, UploadFile) and f.filename]


def files_in(form: FormData) -> list[tuple[str, bytes]]:
    return [(each.filename or "", each.file.read()) for each in chosen(form)]
