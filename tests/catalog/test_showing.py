"""Nested steps and their keys in listings, searches, diffs and diagrams."""

import re

import pytest

from bythebook.adapters.formats import read
from bythebook.domain.documents import Protocol, Step
from bythebook.projections.diagram import mermaid
from bythebook.projections.diff import compare

MIGRATE = """\
---
name: Migrate
strict: true
forbids: Edit(policies/**)
params: {dbs: {}}
steps:
  - {title: Find, outputs: {file: {pattern: '.+'}}, wait: 10m}
  - title: Migrate {{ db }}
    for_each: {db: dbs}
    steps:
      - {title: Back up, uses: Snapshot@2, with: {name: '{{ db }}'}}
      - title: Apply
        if: {value: db, is_not: scratch}
        approval: {by: [ben, '@dba'], expires: 4h}
        unlocks: {tool: run_sql, args: {force: true}}
        undo: {title: Restore, run: ./rewind}
  - {title: Test, repeat: {until: {check: make test}, max: 5}}
  - title: Announce
    one_of: [{title: Post, if: The channel is awake}, Mail]
post_checks: [It is up]
on_failure: [Apologise]
---
"""


@pytest.mark.parametrize(
    ("old", "new", "place", "edit"),
    [
        ("is_not: scratch", "is_not: x", "step 2.2", ("if.is_not", "- scratch", "- x", False)),
        (
            "{db: dbs}",
            "{db: [scratch, a]}",
            "step 2",
            ("for_each.db", "dbs", "- scratch\n- a", False),
        ),
        ("max: 5", "max: 9", "step 3", ("repeat.max", "5", "9", False)),
        ("make test", "'true'", "step 3", ("repeat.until.check", "make test", "true", True)),
        ("./rewind", "./drop", "undo 2.2.undo", ("run", "./rewind", "./drop", True)),
        ("[ben, '@dba']", "ben", "step 2.2", ("approval.by", "- ben\n- @dba", "- ben", False)),
        (", expires: 4h", "", "step 2.2", ("approval.expires", "4h", None, False)),
        ("@2", "@3", "step 2.1", ("uses", "Snapshot@2", "Snapshot@3", False)),
        ("'.+'", "'.*'", "step 1", ("outputs.file.pattern", ".+", ".*", False)),
        ("awake", "up", "option 4.1", ("if", "The channel is awake", "The channel is up", False)),
        ("Apologise", "Page", "failure step 1", ("title", "Apologise", "Page", False)),
        ("policies/**", "x", "document ", ("forbids", "- Edit(policies/**)", "- Edit(x)", False)),
        (
            "force: true",
            "force: 1",
            "step 2.2",
            (
                "unlocks",
                '- tool run_sql, args {"force": true}',
                '- tool run_sql, args {"force": 1}',
                False,
            ),
        ),
    ],
)
def test_a_diff_names_just_what_changed(old, new, place, edit):
    (found,) = compare(read(MIGRATE).document, read(MIGRATE.replace(old, new)).document)
    assert (f"{found.part} {found.number}", found.change) == (place, "changed")
    assert [(e.key, e.before, e.after, e.is_command) for e in found.edits] == [edit]


def test_a_removed_undo_is_shown_with_its_command_and_its_step(cli):
    cli("add", "-", input=MIGRATE)
    cli("add", "-", input=re.sub(" +undo: .*\n", "", MIGRATE))
    assert cli("diff", "Migrate").splitlines() == [
        "Undo of step 2.2 removed: Restore",
        "     in: Apply",
        "  -$ run: ./rewind",
    ]


def test_add_lists_every_step(cli):
    assert cli("add", "-", input=MIGRATE).partition("dbs\n")[2].splitlines()[:11] == [
        "  1. Find  [wait, outputs]",
        "  2. Migrate {{ db }}  [for_each]",
        "    2.1. Back up  [uses]",
        "    2.2. Apply  [if, approval, unlocks]",
        "      Undo: Restore  [run]",
        "  3. Test  [repeat]",
        "  4. Announce  [one_of]",
        "    4.1. Post  [if]",
        "    4.2. Mail",
        "  After: It is up",
        "  On failure: Apologise",
    ]


def test_search_finds_what_is_nested(catalog):
    catalog.add(MIGRATE)
    for word in ("rewind", "awake", "snapshot", "run_sql", "dba", "apologise", "policies"):
        assert [found.name for found in catalog.search(word)] == ["Migrate"], word


def test_an_agent_reads_every_key(catalog, session):
    catalog.add(MIGRATE)
    loaded = session.call("skills", {"op": "load", "name": "Migrate"}).text
    for part in (
        *("1. Find\n  | outputs: file\n  | outputs.file.pattern: .+\n  | wait: 10m", "db: dbs"),
        *("with.name: {{ db }}", "approval.by: ben, @dba", "2.2.undo. Restore\n  | run: ./rewind"),
        *("repeat.max: 5", "4. Announce (one of these)", "If the run fails:\n1. Apologise"),
        *("strict: true", "forbids: Edit(policies/**)", "unlocks: tool run_sql"),
    ):
        assert part in loaded


def test_show_prints_one_section_or_page(cli):
    cli("add", "-", input=MIGRATE + "Some words.\n\n" * 500 + "# Rollback\nGo back.")
    assert cli("show", "Migrate", "--section", "rollback").endswith(
        "\n\n  | # Rollback\n  | Go back.\n"
    )
    step = cli("show", "Migrate", "--section", "2.2", "--json")["text"]
    assert re.findall(r"(?m)^[0-9].*", step) == ["2.2. Apply", "2.2.undo. Restore"]
    assert '"Rollback" (page 2).\nTo read on, add --page 2.' in cli("show", "Migrate", "--page", 1)
    assert "The last is page 2" in cli("show", "Migrate", "--page", 3, exits=1)


def paths(chart):
    names = dict(re.findall(r'(n\d+) ?\W+"([^"<]*)', chart))
    arrows = re.findall(r"(n\d+) \S+?>(?:\|(.*)\|)? (n\d+)", chart)
    return {f"{names[a]} -{label}> {names[b]}" for a, label, b in arrows}


def test_the_diagram_has_every_path(cli):
    cli("add", "-", input=MIGRATE)
    assert paths(cli("show", "Migrate", "--diagram")) == {
        *("Migrate -> Find", "Find -> For each db in dbs", "For each db in dbs -> Back up"),
        *("Back up -> db is not scratch", "db is not scratch -yes> Apply", "Apply -undo> Restore"),
        *("db is not scratch -no> For each db in dbs", "Apply -> For each db in dbs"),
        *("For each db in dbs -no more> At most 5 times", "At most 5 times -> Test"),
        *("Test -> make test succeeds", "make test succeeds -no> At most 5 times"),
        *("make test succeeds -yes> The channel is awake", "The channel is awake -yes> Post"),
        *("The channel is awake -no> Mail", "Post -> It is up", "Mail -> It is up"),
        *("It is up -> Done", "If the run fails, after any undos -> Apologise"),
        "Apologise -> Failed",
    }


@pytest.mark.parametrize(
    "title",
    ['a"] --> x["b', "<img src=x>", "%%{init: {}}%%", "`**b**` _i_ #35;", "1. fa:fa-car $$x$$"],
)
def test_users_text_stays_text_in_a_diagram(title):
    chart = mermaid(Protocol(kind="protocol", name="P", steps=(Step(title=title),)))
    (label,) = re.findall(r'(?m)^  n1\["(.*)"\]$', chart)
    assert re.fullmatch(r"(#\d+;|[a-z0-9 {}=-])*", label)
    assert re.sub(r"#(\d+);", lambda found: chr(int(found[1])), label) == title
