"""Every example in the README and in docs/ runs, in the order of its page.

A page starts in an empty folder that holds a copy of examples/, with a store of its own.
  ```python           runs; a page's blocks are one program
  ```sh               runs in bash, and must exit 0
  ```sh exits=3       must exit with that code
  ```lang file=NAME   is saved as that file
  ```lang needs=NAME  runs with that fixture, such as a server
  ```lang no-run      is only shown, as when it installs or needs a model or another machine
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from support.server import server_processes

# `make test-old-docs` names a folder that has an earlier release's.
ROOT = Path(os.environ.get("BYTHEBOOK_TEST_DOCS") or Path(__file__).parents[1])
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
WITH_EXAMPLES = [p for p in PAGES if re.search(r"```(python|sh)\b(?!.*no-run)", p.read_text())]


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the page's store at $SERVER."""
    with server_processes(1, tmp_path / ".bythebook/store.db", "--four-eyes") as [(_, url)]:
        monkeypatch.setenv("SERVER", url)
        yield


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=name_of)
def test_the_examples_run(page, tmp_path, monkeypatch, request):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / ".bythebook").mkdir()
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    namespace = {"__name__": "__main__"}
    for block in MarkdownIt().parse(page.read_text()):
        language, *words = block.info.split() or [""]
        options = dict(word.partition("=")[::2] for word in words)
        if block.type != "fence" or "no-run" in options:
            continue
        if "needs" in options:
            request.getfixturevalue(options["needs"])
        if "file" in options:
            Path(options["file"]).parent.mkdir(parents=True, exist_ok=True)
            Path(options["file"]).write_text(block.content)
        elif language == "python":
            exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), namespace)
        elif language == "sh":
            shell = ["bash", "-euo", "pipefail", "-c", block.content]
            ran = subprocess.run(shell, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            where = f"{page.name}:{block.map[0] + 1}\n{ran.stdout}{ran.stderr}"
            assert ran.returncode == int(options.get("exits", 0)), where


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors_in(target), f"{name}#{anchor}"


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text().lower())
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
