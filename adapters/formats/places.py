"""Names the parts of a document in a message, so that its reader can find them."""

from collections.abc import Sequence

from bythebook.adapters.formats.outline import Outline, Section
from bythebook.adapters.formats.problems import excerpt, listed
from bythebook.adapters.formats.series import Series


class Places:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline

    def series(self, found: Sequence[Series]) -> str:
        """Gives the line that --section needs: the heading's, unless it has other lists too."""
        return listed(
            [self._at(s.section, s.start if s.shares_section else s.section.start) for s in found]
        )

    def sections(self, sections: Sequence[Section]) -> str:
        return listed([self._at(section, section.start) for section in sections])

    def passage(self, section: Section, start: int, end: int) -> str:
        lines = self._outline.span(start, end)
        return f"{self._heading(section)} ({lines})" if section.level else lines

    def _at(self, section: Section, start: int) -> str:
        line = f"line {self._outline.line(start)}"
        return f"{self._heading(section)} ({line})" if section.level else f"the list at {line}"

    def _heading(self, section: Section) -> str:
        return f'"{excerpt(self._outline.plain(section.heading), 50)}"'
