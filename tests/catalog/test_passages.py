"""What a rewritten runbook is said to have lost."""

import pytest

from bythebook.adapters.formats import read, read_file
from bythebook.adapters.hosts.mcp.rewriting import EXAMPLE
from bythebook.projections.passages import not_carried
from support.shared import CORPUS, needs_corpus

RUNBOOK = """\
# Retire a site

1. Back up the site. Keep the archive
   for 90 days.
2. Take it offline.

## Remove the server (only if no other site is on this server)

- [ ] Turn off monitoring
- [ ] Destroy it:

```sh
./wipe-disks
```

Never `git push --force`. If that fails, bring it back online.
"""


def test_the_example_in_the_prompt_is_valid_and_carries_its_runbook():
    reading = read(EXAMPLE)
    assert reading.warnings == ()
    assert not_carried(RUNBOOK, reading.document) == []


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("      - Turn off monitoring\n", "", "Turn off monitoring"),
        ("90 days", "30 days", "Keep the archive for 90 days."),
        ("    if: No other site is on this server\n", "", "## Remove the server (only if"),
        ("forbids: Bash(git push --force*)", "preconditions: git push --force", "Never `git push"),
        ("./wipe-disks", "tofu apply", "./wipe-disks"),
    ],
)
def test_a_lost_step_number_condition_prohibition_or_command_is_listed(old, new, lost):
    (passage,) = not_carried(RUNBOOK, read(EXAMPLE.replace(old, new)).document)
    assert passage.startswith(lost)


def test_text_with_no_spaces_is_compared_too():
    assert not_carried("停止写入。复制数据。", read("1. 停止写入").document) == ["复制数据。"]


@needs_corpus
def test_a_document_that_was_imported_whole_carries_its_original():
    for path in (CORPUS / "runbook").iterdir():
        assert not_carried(path.read_text(), read_file(path).document) == [], path.name
