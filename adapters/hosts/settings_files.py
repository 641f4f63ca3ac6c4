"""Editing somebody else's settings file, so that nothing but the edit changes."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from bythebook.adapters.files import replacing
from bythebook.adapters.hosts.payloads import fields
from bythebook.domain.errors import Refused


class SettingsFile:
    def __init__(self, path: Path, is_managed: bool = False) -> None:
        self._is_managed = is_managed  # then everybody must read it, and only its owner write it
        self.path, self._is_toml = path, path.suffix == ".toml"
        try:
            self._text = path.read_bytes().decode() if path.exists() else ""
            self.content = self._parsed(self._text.removeprefix("\ufeff"))
            self._before = self._laid_out()
        except (OSError, ValueError, RecursionError) as error:
            raise self.problem(f"cannot be read as {path.suffix[1:].upper()} ({error})") from None

    def problem(self, what: str) -> Refused:
        return Refused("invalid_settings", f"{self.path} {what}. Fix it, and try again.")

    def part(self, holder: dict[str, Any], key: str, kind: type) -> Any:
        """`holder[key]`, which is made if it is missing."""
        if not isinstance(holder.setdefault(key, kind()), kind):
            raise self.problem(f"has a {key!r} that is not {json.dumps(kind())}-shaped")
        return holder[key]

    def save(self) -> bool:
        """Returns whether there was anything to save. A reader never sees half a file."""
        if self._laid_out() == self._before:
            return False
        target = self.path.resolve()  # a link, as into a repository of dotfiles, stays a link
        try:
            if not self.content and not self.path.is_symlink():
                target.unlink()
                return True
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target) as draft:
                if target.exists():
                    shutil.copymode(target, draft.name)
                elif self._is_managed:
                    Path(draft.name).chmod(0o644)
                draft.write(self._laid_out())
        except OSError as error:
            hint = "; it takes sudo" if self._is_managed else ""
            raise self.problem(f"cannot be written ({error.strerror}{hint})") from None
        return True

    def _laid_out(self) -> bytes:
        text = self._written().replace("\r\n", "\n")
        text = text.replace("\n", "\r\n" if "\r\n" in self._text else "\n")
        mark = "\ufeff" if self._text.startswith("\ufeff") else ""
        return (mark + text).encode(errors="backslashreplace")  # half a pair stays an escape

    def _parsed(self, text: str) -> dict[str, Any]:
        if self._is_toml:
            return tomlkit.parse(text)
        content = json.loads(text if text.strip() else "{}", object_pairs_hook=_without_repeats)
        if not isinstance(content, dict):
            raise ValueError("it must be one object")
        return content

    def _written(self) -> str:
        if self._is_toml:
            return tomlkit.dumps(self.content).rstrip() + "\n"
        found = re.search(r"\n([ \t]+)", self._text)
        indent = found[1] if found else 2
        return json.dumps(self.content, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content:
            raise ValueError(f"it has {key!r} twice, and saving would lose one")
        content[key] = value
    return content


def server_names(paths: Iterable[str], key: str) -> Iterator[str]:
    for path in paths:
        with suppress(Refused):  # `doctor` tells of a broken file
            yield from fields(SettingsFile(Path(path)).content.get(key))
