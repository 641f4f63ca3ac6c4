"""What `lint` says of commands, call patterns, and protocols that use each other."""

from pathlib import Path

import pytest

from bythebook.adapters.formats import InvalidDocument, read


def text(steps, name="P", more=""):
    """The first step is on line 4."""
    return f"---\nname: {name}\nsteps:\n{steps}\npost_checks: [Up]\n{more}\n---\n"


def warnings(keys, more=""):
    return [str(each) for each in read(text(f"- title: T\n  {keys}", more=more)).warnings]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("check: pytest | tee log", "`pytest` is hidden, as the pipe has the status of `tee`"),
        ("if: {check: make | tail}", "`make` is hidden"),
        ("repeat: {until: {check: make | tail}, max: 2}", "`make` is hidden"),
        ("undo: {title: U, run: pg_dump | gzip > f}", "`pg_dump` is hidden"),
        ("run: if true; then make", "syntax error"),
        ('run: echo "unclosed', "syntax error"),
        ("check: test -f a && [[ -f b ]]", "Remove `shell: sh`"),
    ],
)
def test_a_command_that_would_not_do_what_it_seems_to_is_reported(keys, said):
    (warning,) = warnings(keys, "shell: sh")
    assert warning.startswith("line 5: ")
    assert said in warning


def test_a_pipe_hides_nothing_under_bash_unless_it_is_in_another_shell():
    assert warnings("check: pytest | tee log && [[ -s log ]]") == []
    assert len(warnings("check: sh -c 'pytest | tee log'", "shell: bash")) == 1


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("unlocks: Bash(git push", "is no tool's name. Write one name"),
        ("forbids: Edit()", "matches nothing"),
        ("done_by: Bash(make && make test)", "`&` never matches|`&&` never matches"),
        ("unlocks: ''", "blank"),
        ("done_by: deploy\n  forbids: deploy", "refused in spite of `done_by`"),
    ],
)
def test_a_pattern_that_no_call_can_meet_is_refused(keys, said):
    with pytest.raises(InvalidDocument, match=f"^line 5: .*({said})"):
        warnings(keys)


def save(name, steps, more=""):
    Path("book").mkdir(exist_ok=True)
    Path(f"book/{name}.md").write_text(text(steps, name, more))


def uses(name):
    return f"- First\n- {{title: T, uses: {name}}}"


@pytest.mark.parametrize("command", [("lint", "book"), ("lint", "book/A.md"), ("add", "book")])
def test_a_cycle_across_files_is_refused(cli, command):
    save("A", uses("B"))
    save("B", uses("a"))
    assert 'book/A.md:5: There is a cycle: "A" uses "B" uses "a". Move' in cli(*command, exits=1)


def test_a_cycle_through_the_catalog_is_refused_and_an_older_version_is_none(cli):
    save("A", "- Work")
    save("B", uses("A"))
    cli("add", "book")
    Path("book/B.md").unlink()
    save("A", uses("B"))
    assert '"A" uses "B" uses "A"' in cli("add", "book", exits=1)
    save("A", uses("A@1"))
    cli("lint", "--strict", "book")


def test_a_used_protocol_must_be_given_its_parameters_and_give_its_outputs(cli):
    save("A", uses("B") + "\n- Read {{ x }}")
    save("B", "- {title: 'In {{ db }}', if: It rains, outputs: x}", "params: {db: {}}")
    said = cli("lint", "book", exits=1)
    assert 'A.md:5: "B" needs `db`' in said
    assert "A.md:6: The output `x` may be unset here" in said


def test_uses_that_multiply_are_refused(cli):
    for n in range(5):
        save(f"P{n}", "\n".join([f"- {{title: T, uses: P{n + 1}}}"] * 10))
    assert "more steps than the limit of 10,000" in cli("lint", "book/P0.md", exits=1)


def test_a_protocol_that_is_nowhere_gets_a_warning_and_no_store_is_made(cli):
    save("A", uses("B"))
    assert 'A.md:5: "B" was not found' in cli("lint", "book", "--db", "none.db")
    assert not Path("none.db").exists()


def test_a_lock_that_is_wider_than_its_proof_is_reported():
    (warning,) = warnings("unlocks: Bash(twine *)\n  done_by: Bash(twine upload *)")
    assert "line 5: `unlocks` is wider than `done_by`" in warning
    assert warnings("unlocks: Bash(twine upload *)\n  done_by: Bash(twine *)") == []


def test_a_script_here_that_runs_a_locked_command_is_reported_until_it_is_locked_too(cli):
    Path("Makefile").write_text(
        "UP := twine\ntest:\n\t$(RUN) pytest\n\t@echo twine upload\n"
        "ship: test\n\t@$(UP) \\\n\t  upload dist/*\n"
    )
    Path("package.json").write_text('{"scripts": {"up": "tsc && twine upload x", "a": "tsc"}}')
    save("A", "- {title: T, unlocks: Bash(twine upload *)}")
    said = cli("lint", "book")
    assert "A.md:4: `make ship` runs this command" in said
    assert "Add `Bash(npm run up *)`" in said
    assert "2 warnings" in said

    save(
        "A", "- {title: T, unlocks: [Bash(twine upload *), Bash(make ship *), Bash(npm run up *)]}"
    )
    cli("lint", "--strict", "book")
