"""Parts of the docs that are made from the code. `make docs` rewrites them."""

import os
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
REWRITE = bool(os.environ.get("BYTHEBOOK_TEST_REWRITE"))


def assert_current(page, name, text):
    """The page has `text` between the comments <!-- NAME --> and <!-- /NAME -->."""
    path = ROOT / page
    before, found, after = re.fullmatch(
        rf"(?s)(.*<!-- {name} -->\n)(.*)(<!-- /{name} -->.*)", path.read_text()
    ).groups()
    if REWRITE:
        path.write_text(f"{before}{text}\n{after}")
    else:
        assert found == f"{text}\n", f"{page} is out of date. Run: make docs"
