"""Our own format: what is typed is what is read, or it is refused with its line."""

import pickle

import pytest

from bythebook.adapters.formats import InvalidDocument, own, read, scaffold, write
from bythebook.domain.documents import Parameter, Protocol, Skill, Step, content_hash
from bythebook.domain.errors import Refused

EVERY_KEY = """\
---
kind: protocol
name: Café rollout
description: >
  Two lines,
  joined.
area: ops
triggers: [roll out]
tags: web
exclusive: true
params:
  dir: {description: Folder}    # required
  keep: {default: 030, pattern: '[0-9.]+', choices: [030, 1.10]}
  token: {secret: yes}
preconditions: [The disk has room]
steps:
  - Announce {{ dir }}      # text alone
  - title: Archive
    description: |
      First.

          indented code
    run: |
      tar czf "$PARAM_DIR.tgz" \\
        "$PARAM_KEEP" "$PARAM_TOKEN"
    check: true
    approval: true
    retries: 2
    timeout: 1m30s
    idempotent: true
    parallel: a
    role: admin
    wait_for: ticket
post_checks:
  - {title: It opens, check: tar tzf "$PARAM_DIR.tgz", timeout: 5}
on_deviation: Stop.
on_blocked: Fail.
on_already_done: Skip.
---
Free *Markdown*.

---

More.
"""


def protocol(rest):
    """`rest` starts on line 4."""
    return f"---\nname: P\nsteps:\n{rest}\n---\n"


def refusal(text, **options):
    with pytest.raises(InvalidDocument) as caught:
        read(text, **options)
    return caught.value


def test_every_key_is_read():
    reading = read(EVERY_KEY)
    assert reading.warnings == ()
    assert reading.document == Protocol(
        kind="protocol",
        name="Café rollout",
        description="Two lines, joined.",
        area="ops",
        triggers=["roll out"],
        tags=["web"],
        exclusive=True,
        params={
            "dir": Parameter(description="Folder"),
            "keep": Parameter(default="030", pattern="[0-9.]+", choices=["030", "1.10"]),
            "token": Parameter(secret=True),
        },
        preconditions=["The disk has room"],
        steps=[
            Step(title="Announce {{ dir }}"),
            Step(
                title="Archive",
                description="First.\n\n    indented code",
                run='tar czf "$PARAM_DIR.tgz" \\\n  "$PARAM_KEEP" "$PARAM_TOKEN"',
                check="true",
                approval=True,
                retries=2,
                timeout=90,
                idempotent=True,
                parallel="a",
                role="admin",
                wait_for="ticket",
            ),
        ],
        post_checks=[Step(title="It opens", check='tar tzf "$PARAM_DIR.tgz"', timeout=5)],
        on_deviation="Stop.",
        on_blocked="Fail.",
        on_already_done="Skip.",
        body="Free *Markdown*.\n\n---\n\nMore.",
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("\ufeff" + text).encode("utf-16-be"),
        lambda text: text.replace("\n", " \t\n"),
        lambda text: "\n  \n" + text,
        lambda text: text.rstrip("\n"),
    ],
)
@pytest.mark.parametrize(
    "text",
    [
        EVERY_KEY,
        protocol("  - a"),
        "---\nname: s\ndescription: Deploy: staging first\n---\nÉtapes\n",
        "# Tâche\n\n1. One\n   more\n\n   ```\n   code\n   ```\n2. Two\n",
    ],
    ids=["own", "no body", "skill", "runbook"],
)
def test_how_a_file_was_saved_changes_nothing(text, save):
    assert content_hash(read(save(text)).document) == content_hash(read(text).document)


@pytest.mark.parametrize(
    "typed",
    [
        "Deploy: staging first",
        "Deploy:",
        'Say: "hello, there"',
        "Étape 1: déployer 😀",
        "Hosts: [a, b]",
        "Run the tests: all of them",
        "no",
        "null",
        "1.10",
        "0x10",
        "2026-01-01",
        "12:30",
        "Open https://example.com/#top",
    ],
)
def test_a_step_is_the_text_that_was_typed(typed):
    steps = read(protocol(f"  - Ünïcödé 😀 first\n  - {typed}\n  - Last")).document.steps
    assert steps[1] == Step(title=typed)


@pytest.mark.parametrize(
    "typed",
    [
        "- Close ticket #42 now",
        "- Close ticket\n    #42 now",
        "- Deploy: close #42",
        "- #42 is closed",
        "- {{ dir }} is archived",
        "- {{ dir }}",
        "- [ ] Tick this",
        "- [x]",
        "- *.log files are gone",
        "- *Really* do it",
        "- &more to do",
        "- !important",
        "- `make` it",
        "- @ana approves",
        '- "Quoted" start',
        '- "Never closed',
        "- Note: this: that",
        "- Check: the disk",
        "- run: make",
        "- Aproval: needed",
        "- {title: Delete a, b and c}",
        "- check: ! grep -q x f\n    title: T",
        "- check: !\n      grep -q x f\n    title: T",
        "- check: [ -s x ]\n    title: T",
        "- check: [ -s x ] && echo ok\n    title: T",
        "- check: [[ -s x ]]\n    title: T",
        "- run: { a; b; }\n    title: T",
        '- run: "$CMD" --now\n    title: T',
        '- run: echo "a  # b"\n    title: T',
        "- run: echo 'a # b'\n    title: T",
        '- run: "grep \\d"\n    title: T',
        "- run: echo a: b\n    title: T",
    ],
)
def test_what_yaml_would_change_is_refused_with_its_line(typed):
    problems = refusal(protocol(f"  {typed}\n  - Last")).problems
    assert any(p.line == 4 and "put it in quotes" in p.fix for p in problems), problems


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("  - Press the # key", "drops `# key` as a comment"),
        ("  - title: T\n    check: test -f a\n      test -f b", "joins the lines"),
        ("  - {title: T, retries: 2}", "`retries` has no effect"),
        ("  - {title: T, idempotent: true}", "`idempotent` has no effect"),
        ("  - {title: T, timeout: 2s}", "`timeout` has no effect"),
        ("  - Clean {{ dir }}", "`dir` is undeclared"),
        ("  - {title: T, run: ls $PARAM_DIR}", "$PARAM_DIR is undeclared"),
        ("  - T\nparams: {dir: {}}", "`dir` is unused"),
        ("  - T", "no post-checks"),
    ],
)
def test_a_likely_mistake_gets_a_warning(typed, cause):
    assert any(cause in warning.cause for warning in read(protocol(typed)).warnings)


@pytest.mark.parametrize(
    ("typed", "line", "said"),
    [
        ("  - title: T\n    aproval: true", 5, "Did you mean `approval`?"),
        ("  - title: T\n    command: ls", 5, "Did you mean `run`?"),
        ("  - T\npost-checks: [a]", 5, "Did you mean `post_checks`?"),
        ("  - T\nparams: {a: {defualt: x}}", 5, "Did you mean `default`?"),
        ("  - title: T\n    approval: true\n    approval: false", 6, "first given on line 5"),
        ("  - T\nsteps: [U]", 5, "Duplicate key `steps`"),
        ("  - {title: T, approval: maybe}", 4, "true or false"),
        ("  - title: T\n    approval:", 5, "it is empty"),
        ("  - title: T\n    check:", 5, "`check` is blank"),
        ("  - {title: T, retries: -1}", 4, "a whole number"),
        ("  - {title: T, timeout: soon}", 4, "90s"),
        ("  - {title: T, timeout: 0s}", 4, "90s"),
        ("  - One\n    - Two", 4, "joins the indented"),
        ("  - Deploy:\n    - a", 4, "no `title`"),
        ("  - One\n\t- Two", 5, "not tabs"),
        ("  - One\n  -", 5, "no title"),
        ("  - One\x1b[0m", 4, "U+001B"),
        ('  - "One\\0"', 4, "U+0000"),
        ("", 3, "`steps` is empty"),
        ("  Just text", 4, "must be a list"),
        ("  - T\nkind: protcol", 5, "Did you mean `protocol`?"),
        ("  - T\nkind: skill", 5, "has no `steps`"),
        ("  - T\non_blocked:", 5, "is blank"),
        ("  - T\nparams: {my-dir: {}}", 5, "cannot name a parameter"),
        ("  - T\nparams:\n  a:\n  A:", 7, "both be $PARAM_A"),
        ("  - T\nparams: {a: {pattern: '('}}", 5, "not a regular expression"),
        ("  - T\nparams: {a: {pattern: '[[:digit:]]'}}", 5, "[:digit:]"),
        ("  - T\nparams: {a: {pattern: '[0-9]', default: 12}}", 5, "does not match"),
        ("  - T\nparams: {a: {choices: [x], default: y}}", 5, "not one of"),
        ("  - T\nparams: {a: {default: null}}", 5, "could mean"),
        ("  - T\nparams: {a: {secret: true, default: x}}", 5, "would be stored"),
        ("  - title: T\n    run: rm {{ dir }}", 5, '"$PARAM_DIR"'),
        ("  - {title: T, parallel: g}\n  - U\n  - {title: V, parallel: g}", 6, "split the"),
        ("  - T\npost_checks:\n  - {title: U, run: ls}", 6, "cannot have `run`"),
    ],
)
def test_a_mistake_is_refused_with_file_line_and_fix(typed, line, said):
    error = refusal(protocol(typed), path="p.md")
    assert error.code == "invalid_document"
    assert str(error).startswith(f"p.md:{line}: ")
    assert said in str(error)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("---\nname: P\ndescription: D\nstpes: [a]\n---\n", "Did you mean `steps`?"),
        ("---\nsteps: [a]\n---\n", "no `name`"),
        ("---\nname: |\n  a\n  b\nsteps: [a]\n---\n", "one line"),
        ("---\nname: P\nsteps:\n  - Run it\n", "never ends"),
        ("name: P\nsteps:\n  - Run it\n", "between two `---` lines"),
        ("# Title\n---\nname: P\nsteps:\n  - Run it\n---\n", "between two `---` lines"),
        ('---\n{"name": "P", "steps": [\n---\n1. Run it\n', "not valid YAML"),
        (" \n", "empty"),
        (b"# T\n1. caf\xe9\n", "line 2: The file is not valid UTF-8"),
        (b"PK\x03\x04\x00\x00", "not text"),
        ("1. \ud800", "not text"),
        ("1. Run it".encode("utf-16-le"), "Save it as Markdown in UTF-8"),
        (None, "text or bytes"),
    ],
)
def test_a_broken_protocol_is_not_taken_for_something_else(source, said):
    assert said in str(refusal(source))


def test_all_mistakes_are_reported_at_once_in_an_ordinary_refusal():
    error = refusal(protocol("  - {title: T, chek: x}\n  - {title: U, retries: many}"))
    assert isinstance(error, Refused)
    assert [problem.line for problem in error.problems] == [4, 5]
    assert pickle.loads(pickle.dumps(error)).problems == error.problems


def test_a_parameter_may_be_used_in_the_body_alone():
    text = protocol("  - T\npost_checks: [U]\nparams: {dir: {}}") + "About {{ dir }}."
    assert read(text).warnings == ()


def test_a_go_template_in_a_command_is_left_alone():
    command = "docker inspect -f '{{range .Mounts}}{{.Name}}{{end}}' web"
    assert read(protocol(f"  - title: T\n    check: {command}")).document.steps[0].check == command


def test_an_alias_repeats_a_value():
    steps = read(
        protocol("  - {title: A, check: &up ping}\n  - {title: B, check: *up}")
    ).document.steps
    assert [step.check for step in steps] == ["ping", "ping"]


def test_a_block_of_text_is_a_title_and_a_description():
    steps = read(protocol("  - |\n    Title\n    More.")).document.steps
    assert steps == (Step(title="Title", description="More."),)


def test_a_skill_may_be_in_our_format():
    document = read("---\nkind: skill\nname: S\ntags: [a]\n---\nAdvice.").document
    assert document == Skill(kind="skill", name="S", tags=["a"], body="Advice.")


@pytest.mark.parametrize("options", [{"kind": "skill"}, {"section": "x"}])
def test_a_protocol_cannot_be_read_without_its_checks(options):
    assert "in our own format" in str(refusal(EVERY_KEY, **options))


@pytest.mark.parametrize("name", ["Rotate logs", "no", "a: b #c", "it's {x}"])
def test_a_scaffold_is_clean_whatever_its_name(name):
    reading = read(scaffold(name))
    assert (reading.document.name, reading.warnings) == (name, ())


def test_a_new_key_in_a_model_needs_nothing_in_the_reader_or_the_writer(monkeypatch):
    class Later(Skill):
        owners: tuple[str, ...] = ()
        review_after: float | None = None
        copies: int = 1
        asks: dict[str, Parameter] = {}  # noqa: RUF012

    monkeypatch.setitem(own.KINDS, "skill", Later)
    keys = "owners: ann\nreview_after: 1h30m\nasks: {why: {secret: yes}}\ncopies: 2"
    text = f"---\nkind: skill\nname: S\n{keys}\n---\n"
    document = read(text).document

    assert (document.owners, document.review_after, document.copies) == (("ann",), 5400, 2)
    assert document.asks["why"].secret is True
    assert read(write(document)).document == document
    assert "line 7: `copies` must be a whole number" in str(refusal(text.replace("2", "two")))
