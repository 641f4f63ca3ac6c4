"""The command that known wrappers run, through which a permit or a proof reaches."""

import pytest

from bythebook.domain.shell.wrappers import unwrapped


@pytest.mark.parametrize(
    ("line", "inner"),
    [
        ("git --no-pager log", "git log"),
        ("git -C a", "git"),
        ("docker-compose up", "docker compose up"),
        ("python -u -B -I -O -W error -X dev a.py", "a.py"),
        ("python -m pytest -x", "pytest -x"),
        ("env A=1 -- a", "a"),
        ("env -- -a", "-a"),
        ("sudo -Eu ana a", "a"),
        ("sudo --user ana a", "a"),
        ("sudo --preserve-env a", "a"),
        ("sudo --user=ana a", "a"),
        ("npx a@1.2 b", "a b"),
        ("nice a@1.2", "a@1.2"),
        ("nice " * 9 + "a", "a"),
        ("nice " * 10 + "a", "nice a"),
    ],
)
def test_a_wrapper_and_its_options_are_taken_off(line, inner):
    form = unwrapped(line.split())[-1]
    assert (" ".join(form.words), form.script) == (inner, None)


@pytest.mark.parametrize(
    "line", ["python -i a.py", "frob --no-pager a", "sh +x a", "sh -c", "sh", "sudo -u"]
)
def test_nothing_is_sure_of_any_other(line):
    assert len(unwrapped(line.split())) == 1


@pytest.mark.parametrize(
    ("line", "folder"),
    [
        ("sudo a", ""),
        ("make -C a b", "a"),
        ("env -C a git -C b push", "a/b"),
        ("env -C a git -C ~/b push", "~/b"),
        ("env -C a git -C $B push", "$B"),
        ("env --chdir=a=1 b", "a=1"),
        ("env -iCa b", "a"),
    ],
)
def test_it_may_move_the_command_to_another_folder(line, folder):
    assert unwrapped(line.split())[-1].folder == folder


def test_eval_runs_its_words_as_a_script():
    assert unwrapped(["eval", "a;", "b"])[-1].script == "a; b"
