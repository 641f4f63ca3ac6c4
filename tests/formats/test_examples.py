"""The example protocols, the documents in the manual and the published schema are true."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from bythebook.adapters.formats import read, read_file, scaffold, write

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/protocols"
SCHEMA = json.loads((ROOT / "docs/protocol.schema.json").read_text())
MANUAL = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("protocols", "flow"))


def fenced_documents(page):
    return re.findall(r"(?ms)^```markdown[^\n]*\n(.*?)^```$", page)


OWN_FORMAT = [
    *(path.read_text() for path in sorted(EXAMPLES.iterdir())),
    *fenced_documents(MANUAL),
    scaffold("New"),
]


@pytest.mark.parametrize("text", OWN_FORMAT, ids=range(len(OWN_FORMAT)))
def test_an_example_has_no_warning_and_fits_the_schema(text):
    reading = read(text)
    assert reading.warnings == ()
    for version in (text, write(reading.document)):
        Draft7Validator(SCHEMA).validate(next(yaml.safe_load_all(version)))


@pytest.mark.parametrize("fragment", re.findall(r"(?ms)^```yaml\n(?!repos:)(.*?)^```$", MANUAL))
def test_a_fragment_in_the_manual_is_valid(fragment):
    test_an_example_has_no_warning_and_fits_the_schema(
        f"---\nname: P\n{fragment}post_checks: [Up]\n---\n"
    )


@pytest.mark.parametrize(
    "rest",
    [
        *("", "steps: []", "steps: [{title: T, aproval: true}]", "kind: skill\nsteps: [a]"),
        "steps: [{title: T, steps: [{title: U, wait: soon}]}]",
        "steps: [{title: T, repeat: {until: Done}}]",
        "steps: [{title: T, if: {value: a, equals: b}}]",
        "steps: [{title: T, undo: {run: make}}]",
        "steps: [a]\npost_checks: [{title: T, run: make}]",
    ],
)
def test_the_schema_rejects_mistakes(rest):
    Draft7Validator.check_schema(SCHEMA)
    assert not Draft7Validator(SCHEMA).is_valid(yaml.safe_load(f"name: P\n{rest}"))


def test_the_manual_shows_what_a_runbook_converts_to():
    page = (ROOT / "docs/importing.md").read_text()
    runbook, converted, conditional = fenced_documents(page)
    assert write(read(runbook).document) == converted
    (flow,) = re.findall(r"(?ms)^```yaml\n(.*?)^```$", page)
    assert flow in write(read(conditional, structure=True).document)


@pytest.fixture
def rehearse(tmp_path):
    """Runs an example's commands in a new folder, and returns the shell that ran them.

    `by_hand` is what a person does for a step. A check must fail before the work and pass after.
    """

    def run(example, *, setup, params, by_hand=None):
        protocol = read_file(EXAMPLES / example).document
        values = {name: parameter.default for name, parameter in protocol.params.items()} | params

        def passes(command, **changes):
            environment = {
                "PATH": os.environ["PATH"],
                "HOME": str(tmp_path),
                "BYTHEBOOK_OUTPUT": str(tmp_path / "output"),
                **{f"PARAM_{name.upper()}": value for name, value in (values | changes).items()},
            }
            shell = ["/bin/sh"] if protocol.shell == "sh" else ["bash", "-eo", "pipefail"]
            result = subprocess.run([*shell, "-c", command], cwd=folder, env=environment)
            return result.returncode == 0

        folder = tmp_path / "work"
        folder.mkdir()
        assert passes(f"set -e\n{setup}")
        for number, step in enumerate(protocol.steps + protocol.post_checks, 1):
            work = step.run or (by_hand or {}).get(number)
            if "BYTHEBOOK_OUTPUT" in (work or ""):
                assert passes(work), step.title
                values |= [(tmp_path / "output").read_text().strip().split("=")]
            elif work not in (None, "true"):
                assert not passes(step.check), step.title
                assert passes(work), step.title
            assert step.check is None or passes(step.check), step.title
        return protocol, passes

    return run


REPOSITORY = """
git config --global user.name Test; git config --global user.email test@example.com
git init -qb main; printf 'test:\\n\\tsh test.sh\\n' > Makefile; echo true > test.sh
echo '# 1.2.3-rc.1' > CHANGELOG.md; echo 'password=hunter2hunter2' > app.conf
git add .; git commit -qm Start
"""


def test_a_release_is_tagged(rehearse):
    protocol, passes = rehearse(
        "tag-a-release.md",
        setup=REPOSITORY + "git clone -q --bare . ../remote; git remote add origin ../remote",
        params={"version": "1.2.3"},
        by_hand={1: "echo '## [v1.2.3] - today' >> CHANGELOG.md; git commit -qam Notes"},
    )
    assert passes("git commit -q --allow-empty -m Later; touch stray")
    assert not passes(protocol.steps[1].check)
    assert not passes(protocol.post_checks[0].check)
    assert passes(protocol.steps[3].run, version="1.2.4")
    assert not passes(protocol.steps[3].check, version="1.2.4"), "HEAD was never tested"
    assert passes("git tag --delete v1.2.4; git tag v2.0.0")
    for version in ("1.2.3", "2.0.0", "3.0.0"):  # published, local, and never made
        assert passes(protocol.steps[3].undo.run, version=version)
    assert passes('test "$(git tag)" = v1.2.3')


def test_a_folder_is_backed_up(rehearse):
    protocol, passes = rehearse(
        "back-up-a-folder.md",
        setup="mkdir 'my data'; echo a > 'my data/.a'; ln -s nowhere 'my data/link'",
        params={"folder": "my data", "archive": "my data.tar.gz"},
    )
    assert passes("echo b > 'my data/.a'")
    assert not passes(protocol.steps[0].check)
    assert not passes(protocol.post_checks[0].check)


def test_a_certificate_is_replaced(rehearse):
    protocol, passes = rehearse(
        "replace-a-tls-certificate.md",
        setup="""
        for k in key other; do openssl genpkey -algorithm ed25519 -out $k; done
        openssl req -x509 -key key -subj /CN=example.com -days 1 -out live
        openssl req -x509 -key key -subj /CN=example.com -days 90 -out new
        """,
        params={"host": "example.com", "new": "new", "live": "live", "key": "key"},
    )
    assert not passes(protocol.steps[0].check, host="example.org")
    assert not passes(protocol.steps[1].check, days="91")
    assert not passes(protocol.steps[2].check, key="other")
    put_back = protocol.steps[4].undo.steps[0]
    assert [passes(each) for each in (put_back.check, put_back.run, put_back.check)] == [0, 1, 1]


def test_a_bug_is_fixed(rehearse):
    protocol, passes = rehearse(
        "fix-a-bug.md",
        setup=REPOSITORY,
        params={"bug": "No port is set", "test": "test.sh"},
        by_hand={
            2: "echo 'grep -q port app.conf' > test.sh; git commit -qam Test",
            4: "echo port=80 >> app.conf",
            5: "git commit -qam Fix",
        },
    )
    assert passes("echo true > test.sh")  # weakening the test is no fix
    assert not passes(protocol.steps[3].check)


def test_a_leak_is_contained(rehearse):
    protocol, passes = rehearse(
        "contain-a-leaked-secret.md",
        setup=REPOSITORY,
        params={"service": "Mail", "leaked": "hunter2hunter2"},
        by_hand={6: "echo 'password=$MAIL' > app.conf; git commit -qam Remove"},
    )
    assert passes("echo hunter2hunter2 > notes.txt")
    assert not passes(protocol.post_checks[0].check)
