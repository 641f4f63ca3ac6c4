"""The side of a call that has its data, its secrets and its files, and lets none of them out."""

import json
import os
from dataclasses import dataclass
from functools import cache
from typing import Any

from bythebook import wiring
from bythebook.dispatch import Transport
from bythebook.domain.calls import results
from bythebook.domain.calls.call import Call
from bythebook.domain.calls.record import CallOutcome
from bythebook.domain.guard import ending, reading
from bythebook.domain.guard.book import Book
from bythebook.domain.guard.ending import Ending
from bythebook.domain.guard.judge import Asking, Shown
from bythebook.domain.guard.reading import Reading
from bythebook.domain.guard.sight import Sight
from bythebook.domain.lazy import cached_property
from bythebook.domain.text import encodable, maybe_json, one_line
from bythebook.guard.deciding import Report, Scene

_ON_FILES = ("Bash", "Edit", "Read")
_RECORDED, _SHOWN_FOR_APPROVAL = 2_000, 60_000  # characters


@dataclass
class Seen:
    """A call as its host tells of it. With no `outcome`, it is about to be made."""

    transport: Transport
    tool: str
    args: object
    call_id: str | None = None
    cwd: str | None = None
    asking: Asking = "hold"
    dry: bool = False
    outcome: CallOutcome | None = None
    result: object = None
    was_free: bool = False
    is_here: bool = True  # on this machine, and not on that of a server's client

    def __post_init__(self) -> None:
        args = results.plain(maybe_json(self.args))
        self.tool, self.data = str(self.tool), args if isinstance(args, dict) else {}
        if self.outcome == "ok" and results.is_error(self.result):
            self.outcome = "failed"
        elif self.outcome == "ok" and Call(self.tool, self.data).is_guessed:
            code = results.exit_code(self.result)
            self.outcome = "ok" if not code else "failed" if code in range(124) else "unknown"

    @cached_property
    def digest(self) -> str:
        return Call(self.tool, self.data).digest

    @cached_property
    def key(self) -> str:
        return encodable(str(self.call_id))[:200] if self.call_id else self.digest

    def look(self, scene: Scene) -> Report:
        has_begun = bool(self.outcome and scene.recorder.memory.open_call(self.key))
        return self.report(scene.book, has_begun)

    def report(self, book: Book, has_begun: bool = False) -> Report:
        if self.outcome and has_begun and not (book.runs.run_id or book.has_facts):
            return Report(Shown("", key=self.key), Reading(), Ending(self.outcome))
        sight, end = self.sight(book), None
        read = Reading() if has_begun else reading.read(sight)
        if self.outcome:
            end = ending.read(sight, self.outcome, self.result)
        is_recorded = read.matters or read.spared or (end and book.runs.run_id)
        shown = self._shown(sight, read) if is_recorded else Shown("", key=self.key if end else "")
        return Report(shown, read, end, self.asking, self.was_free, self.dry)

    def sight(self, book: Book) -> Sight:
        folder = book.runs.folder or self._folder
        cwd = os.path.join(folder or "", self.cwd) if self.cwd else folder  # noqa: PTH118
        call = Call(self.tool, self.data, cwd, folder)
        if self.is_here:
            call.home, call.resolve = os.environ.get("HOME"), os.path.realpath
            call.tree_of = wiring.locations.work_tree_of
            call.twin = cache(wiring.locations.in_main_checkout) if call.kind in _ON_FILES else None
        is_elsewhere = cwd != folder and not f"{call.real(cwd or '')}/".startswith(
            f"{call.real(folder or '')}/"
        )
        if is_elsewhere and call.kind in ("Edit", "Read"):
            call.root = cwd  # as in another work tree of the project
        elif call.kind in ("Edit", "Read") and f"{self._folder}".startswith(f"{folder}/"):
            call.root = self._folder  # as in a work tree that is kept within it
        secrets = self.transport.steps.secrets
        return Sight(
            call,
            book,
            self.transport.clock.now(),
            lambda: self._session(book, folder),
            lambda value: secrets.now().mask_data(value),
            lambda text: secrets.now().found_in(text),
            lambda pins, at: (
                wiring.git.pinned(at or folder, pins) if folder and self.is_here else None
            ),
            twin=wiring.locations.in_main_checkout if self.is_here else str,
        )

    @cached_property
    def _folder(self) -> str | None:
        given = self.transport.session.folder or self.cwd
        try:
            return os.path.abspath(given or "") if self.is_here else given  # noqa: PTH100
        except FileNotFoundError:  # the working folder is gone
            return None

    def _session(self, book: Book, folder: str | None) -> dict[str, str]:
        """What is not known is left out, so that an entry that asks for it binds."""
        known = {"id": self.transport.session.id, "user": book.user}
        known |= {"folder": folder} if folder else {}
        return known | ({"repo": wiring.git.origin_of(folder)} if folder and self.is_here else {})

    def _shown(self, sight: Sight, read: Reading) -> Shown:
        call, book, transport = sight.call, sight.book, self.transport
        is_asked = any(each.rule_in(book).approval for each in read.findings + read.spared)
        most = _SHOWN_FOR_APPROVAL if is_asked else _RECORDED
        args = call.args if is_asked or (read.matters and not call.summary) else {}
        texts = (call.tool, call.summary, call.cwd or "" if is_asked else "")
        tool, summary, folder = (each and sight.mask(each) for each in texts)
        args = args and sight.mask(args)
        if len(written := json.dumps(args := _cut(args, most), default=str)) > 4 * most:
            written = json.dumps({"(cut)": _cut(written, 4 * most)})
        return Shown(
            one_line(encodable(tool), 200),
            _cut(summary, _RECORDED),
            json.loads(written, parse_constant=str),
            self.digest,
            self.key,
            transport.session.witness or transport.steps.witness,
            encodable(folder),
        )


def _cut(value: Any, most: int) -> Any:
    if isinstance(value, str):
        more = f"... ({len(value) - most:,} more characters)" if len(value) > most else ""
        return encodable(value[:most]) + more
    if isinstance(value, dict):
        return {_cut(key, most): _cut(each, most) for key, each in value.items()}
    return [_cut(each, most) for each in value] if isinstance(value, list) else value
