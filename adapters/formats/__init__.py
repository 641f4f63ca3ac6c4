"""Documents as files: our own format, Agent SOPs, Agent Skills and Markdown runbooks."""

from bythebook.adapters.formats.files import find_documents, passed_over, read_file, text_of
from bythebook.adapters.formats.problems import InvalidDocument, Problem
from bythebook.adapters.formats.reader import Kind, Reading, read
from bythebook.adapters.formats.writer import scaffold, write

__all__ = [
    "InvalidDocument",
    "Kind",
    "Problem",
    "Reading",
    "find_documents",
    "passed_over",
    "read",
    "read_file",
    "scaffold",
    "text_of",
    "write",
]
