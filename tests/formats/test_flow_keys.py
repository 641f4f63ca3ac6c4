"""The keys for flow, tool calls and approvals: how they are read, written and refused."""

import pytest

from bythebook.adapters.formats import InvalidDocument, read, write
from bythebook.domain.documents import (
    Approval,
    CheckCondition,
    Parameter,
    Repeat,
    Step,
    ToolPattern,
    ValueCondition,
    content_hash,
)

EVERY_KEY = """\
---
name: P
strict: true
shell: bash
locks: always
forbids: Edit(policies/**)
params: {dbs: {}, n: {}}
steps:
  - title: Find
    outputs: [file, size]
    wait: 1m30s
    if: {value: n, is_not: [yes, 3, 1.10, '']}
  - title: Each
    for_each: {is: [007]}
    if: It rains
    steps:
      - {title: Use, uses: Other@3, with: {name: '{{ is }}', keep: 1.10}, undo: Put it back}
  - title: Again
    repeat: {until: {check: make test}, max: 5}
    outputs: {bare: , nothing: null, full: {choices: [a]}}
    undo: {title: Revert, run: git revert HEAD}
  - title: Choose
    for_each: {db: dbs}
    one_of:
      - {title: A, if: {value: db, is: no}, approval: {}}
      - B
  - title: Refund
    approval: {by: [ben, '@dba'], count: 2, expires: 4h, pins: a/*.sql}
    unlocks: [refund, {tool: pay, args: {to: 'a, b'}}]
    forbids: 'Bash(git push *)'
    done_by:
      tool: refund
      args: {id: '77', n: 3, share: 1.5, zip: 007, deep: [{a: null}, 'yes']}
      result: {ok: true}
post_checks: [Up]
on_failure: [Say so, {title: Page, run: page}]
---
"""


def protocol(rest):
    """`rest` starts on line 4."""
    return f"---\nname: P\nsteps:\n{rest}\n---\n"


def test_every_key_is_read_as_it_was_typed():
    reading = read(EVERY_KEY)
    document = reading.document
    find, each, again, choose, refund = document.steps

    assert [each.cause[:18] for each in reading.warnings] == ["`unlocks` is wider"]
    assert (document.strict, document.shell, document.locks) == (True, "bash", "always")
    assert document.forbids == ("Edit(policies/**)",)
    assert document.on_failure == (Step(title="Say so"), Step(title="Page", run="page"))
    assert (list(find.outputs), find.wait) == (["file", "size"], 90)
    assert find.if_ == ValueCondition(value="n", is_not=("yes", "3", "1.10", ""))
    assert (each.for_each, each.if_) == ({"is": ("007",)}, "It rains")
    assert each.steps == (
        Step(
            title="Use",
            uses="Other@3",
            with_={"name": "{{ is }}", "keep": "1.10"},
            undo=Step(title="Put it back"),
        ),
    )
    assert again.repeat == Repeat(until=CheckCondition(check="make test"), max=5)
    assert list(again.outputs.values()) == [Parameter(), Parameter(), Parameter(choices=("a",))]
    assert choose.one_of[0] == Step(
        title="A", if_=ValueCondition(value="db", is_=("no",)), approval=True
    )
    assert refund.approval == Approval(by=("ben", "@dba"), count=2, expires=14400, pins=["a/*.sql"])
    assert refund.unlocks == ("refund", ToolPattern(tool="pay", args={"to": "a, b"}))
    assert repr(refund.done_by[0].args) == repr(
        {"id": "77", "n": 3, "share": 1.5, "zip": "007", "deep": [{"a": None}, "yes"]}
    )
    assert refund.done_by[0].result["ok"] is True


def test_every_key_is_written_so_that_it_reads_back():
    document = read(EVERY_KEY).document
    assert content_hash(read(write(document)).document) == content_hash(document)


@pytest.mark.parametrize(
    "key",
    [
        *("Wait", "If", "uses", "wait", "if", "with", "steps", "outputs", "undo", "repeat"),
        *("one_of", "for_each", "unlocks", "done_by", "forbids", "Use", "Output", "Step"),
    ],
)
@pytest.mark.parametrize("rest", [": it is full, stop", ": [a, b]", ":"])
def test_a_sentence_that_starts_with_a_key_for_flow_is_text(key, rest):
    document = read(protocol(f"  - {key}{rest}\npost_checks:\n  - {key}{rest}")).document
    assert document.steps == document.post_checks == (Step(title=key + rest),)
    assert read(write(document)).document == document


@pytest.mark.parametrize(
    ("text", "released"),
    [
        (
            protocol("  - Wait: until it drains\n  - If: it is full, stop\n  - uses: the old key"),
            "0b7c1f9a2e84646e06e905c0616c2a38594560375872377e06028272d43273f0",
        ),
        (
            protocol(
                "  - {title: T, run: a | b, approval: true, timeout: 5m, parallel: g}\n"
                "  - {title: U, approval: false, role: r, wait_for: f}\n"
                "params: {a: {default: 1.10, choices: [1.10]}}\nexclusive: true"
            ),
            "5b0fcd3701132dfc90bd06540fdda8083972aa54e7726b68ffa086bc54b5d9f4",
        ),
    ],
)
def test_a_document_keeps_the_hash_that_the_first_release_gave_it(text, released):
    assert content_hash(read(text).document) == released


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("when: x", "Did you mean `if`?"),
        ("steps: []", "`steps` is empty"),
        ("one_of:", "`one_of` is empty"),
        ("for_each: dbs", "{VARIABLE: NAME}"),
        ("for_each: {}", "`for_each` is empty"),
        ("for_each: {db: '{{ dbs }}'}", "no braces"),
        ("for_each: {db: []}", "never done"),
        ("repeat: {until: Done}", "no `max`"),
        ("repeat: {max: 3}", "no `until`"),
        ("repeat: {until: Done, max: forever}", "a whole number"),
        ("repeat: {until: Done, max: 0}", "allows no pass"),
        ("if:", "is blank"),
        ("if: {}", "{check: COMMAND}"),
        ("if: {value: a, check: b}", "Unknown key `check`"),
        ("if: {value: a, equals: b}", "Did you mean `is`?"),
        ("if: {value: a}", "either `is` or `is_not`"),
        ("if: {value: a, is: }", "could mean that there is none"),
        ("if: {value: a, is: b}", "no parameter, output or loop variable `a`"),
        ("if: {check: ''}", "`check` is blank"),
        ("wait: soon", "90s"),
        ("uses:", "not blank"),
        ("undo: {run: x}", "no `title`"),
        ("undo:", "no title"),
        ("outputs: [my-file]", "cannot name an output"),
        ("outputs: {key: {secret: true}}", "cannot be secret"),
        ("approval: {by: []}", "`by` is empty"),
        ("approval: {by: 'ann, ben'}", "one person"),
        ("approval: {by: [ann, ann], count: 2}", "names 1"),
        ("approval: {count: 0}", "needs nobody"),
        ("approval: {expire: 1h}", "Did you mean `expires`?"),
        ("unlocks:", "pattern"),
        ("unlocks: {args: {a: 1}}", "no `tool`"),
        ("unlocks: {tool: t, result: {a: 1}}", "Only `done_by`"),
        ("done_by: {tool: t, result: {ok: yes}}", "could mean true"),
        ("done_by: {tool: t, args: [a]}", "`key: value` pairs"),
    ],
)
def test_a_mistake_in_a_nested_step_is_refused_with_its_line(keys, said):
    text = protocol(f"  - title: Outer\n    steps:\n      - title: T\n        {keys}\n  - Last")
    with pytest.raises(InvalidDocument) as caught:
        read(text, path="p.md")
    assert str(caught.value).startswith("p.md:7: ")
    assert said in str(caught.value)


@pytest.mark.parametrize(
    ("typed", "said"), [("shell: zsh", "sh or bash"), ("locks: yes", "always")]
)
def test_a_word_that_is_not_on_offer_is_refused(typed, said):
    with pytest.raises(InvalidDocument, match=f"line 5: .*{said}"):
        read(protocol(f"  - T\n{typed}"))


@pytest.mark.parametrize(
    ("typed", "said"),
    [("  - wait: 10m", "delays nothing"), ("  - {title: T, if: a == b}", "not evaluated")],
)
def test_text_that_looks_like_a_rule_gets_a_warning(typed, said):
    assert any(said in warning.cause for warning in read(protocol(typed)).warnings)


def test_aliases_that_multiply_steps_are_refused():
    levels = ["  - &l0 {title: T, steps: [a, a, a, a, a, a, a, a, a, a]}"]
    levels += [f"  - &l{n + 1} {{title: T, steps: [{f'*l{n}, ' * 30}]}}" for n in range(7)]
    with pytest.raises(InvalidDocument) as caught:
        read(protocol("\n".join([*levels, "  - *l7"])))
    assert caught.value.code == "too_large"


@pytest.mark.parametrize(
    "typed",
    [
        "- title: T\n  wait:\xa010m\n  run: make",
        "- title: T\n\xa0\xa0wait: 10m",
        "- title: T\n  steps: -\xa0A",
        "- title: T\n  if: {value: a, is:\xa0b}",
    ],
)
def test_a_no_break_space_is_named_as_the_cause(typed):
    with pytest.raises(InvalidDocument, match=r"line 5: .*no-break space"):
        read(protocol(typed))


def test_an_item_that_begins_with_a_no_break_space_gets_a_warning():
    reading = read(protocol("- title: T\n  for_each: {db: [a,\xa0b]}"))
    assert "no-break space" in reading.warnings[-1].cause
