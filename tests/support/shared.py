"""Real documents that are kept outside the repository, in ../shared."""

import os
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("BYTHEBOOK_SHARED") or Path(__file__).parents[3] / "shared")
CORPUS = SHARED / "corpus"
IMPORTS = SHARED / "imports"

needs_corpus = pytest.mark.skipif(
    not CORPUS.is_dir(), reason="the corpus of real documents is not at ../shared/corpus"
)
needs_imports = pytest.mark.skipif(
    not IMPORTS.is_dir(), reason="the further real documents are not at ../shared/imports"
)
