"""What a browser sends: how much of it is read, and how its fields are taken."""

from typing import Annotated

from fastapi import Depends, Form, Request
from pydantic import AfterValidator
from starlette.datastructures import FormData, UploadFile
from starlette.types import Message

from bythebook.domain.errors import Refused

MIB = 1024 * 1024

_TYPED = ("text", "note", "reason", "report")  # a form has at most one


def unix_lines(text: str) -> str:
    """A browser ends a field's lines with CR LF, whatever was typed."""
    return text.replace("\r\n", "\n")


async def _fields(request: Request) -> FormData:
    return await request.form()


Fields = Annotated[FormData, Depends(_fields)]  # for those whose names come from a protocol
Text = Annotated[str, AfterValidator(unix_lines), Form()]
Field = Annotated[str, AfterValidator(str.strip), Form()]


def limited(request: Request, most: int) -> Request:
    """The same request, refused as soon as its body is known to be over `most` bytes."""
    too_large = Refused(
        "too_large",
        f"This page takes at most {most // MIB} MiB, so nothing was done. Go back, and send less.",
    )
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    size = 0

    async def receive() -> Message:
        """A chunked body declares no length, so it is counted as it comes."""
        nonlocal size
        message = await request.receive()
        if (size := size + len(message.get("body", b""))) > most:
            raise too_large
        return message

    return Request(request.scope, receive)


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


def files_in(form: FormData) -> list[tuple[str, bytes]]:
    """A field in which no file was chosen is sent too, with no name."""
    chosen = (each for each in form.getlist("files") if isinstance(each, UploadFile))
    return [(each.filename, each.file.read()) for each in chosen if each.filename]
