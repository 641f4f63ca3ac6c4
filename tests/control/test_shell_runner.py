"""A command's life under the default runner: what it is given, what it gives, and how it ends."""

import threading
import time

import psutil
import pytest

from bythebook import Command
from bythebook.adapters import processes
from bythebook.adapters.shell import run_in_shell


@pytest.fixture
def run(tmp_path):
    """Gives the result and the output. A command that prints `ready` is then cancelled."""

    def run(text, timeout=30, folder=tmp_path, **more):
        printed, cancel = [], threading.Event()

        def write(text):
            printed.append(text)
            if "ready" in text:
                cancel.set()

        result = run_in_shell(Command(text, str(folder), {}, timeout, write, cancel, **more))
        return result, "".join(printed) + result.output

    return run


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


CHILD = "sh -c 'echo $$ > pid; echo ready; exec sleep 60'"


@pytest.mark.parametrize(
    "text",
    [
        f"timeout 60 {CHILD}; true",
        f"setsid env -i {CHILD} & wait",
        f"(setsid {CHILD} &); sleep 60",
        f"(env -i timeout 60 {CHILD} &); sleep 60",
        f"trap '' TERM; setsid {CHILD} & wait",
    ],
)
def test_ending_a_command_ends_all_that_it_started(run, tmp_path, monkeypatch, text):
    monkeypatch.setattr(processes, "_GRACE_SECONDS", 0.5)
    result, _ = run(text)
    assert result.cancelled
    assert not is_alive((tmp_path / "pid").read_text())


def test_no_script_goes_on_because_its_child_was_ended_first(run, tmp_path):
    scripts = "for i in $(seq 20); do setsid sh -c 'sleep 60; : > went-on' & done"
    assert run(f"{scripts}; sleep 0.2; echo ready; wait")[0].cancelled
    assert not (tmp_path / "went-on").exists()


def test_a_command_that_times_out_may_clean_up_and_is_heard(run):
    result, printed = run("trap 'sleep 0.1; echo rolled back' TERM; sleep 60 & wait", timeout=0.5)
    assert (result.timed_out, result.exit_code, printed) == (True, None, "rolled back\n")


def test_a_service_outlives_its_step_and_the_end_of_a_later_one(run, tmp_path):
    service = "until [ -e go ]; do sleep 0.02; done; seq 100000 && touch served"
    result, printed = run(f"({service}) & echo started")
    assert (result.exit_code, printed) == (0, "started\n")
    assert run("echo ready; sleep 60")[0].cancelled
    (tmp_path / "go").touch()
    deadline = time.monotonic() + 20
    while not (tmp_path / "served").exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_bash_stops_at_a_failure_even_in_a_pipe(run):
    text = "false | cat; echo went on"
    assert run(text, shell="sh")[1] == "went on\n"
    result, printed = run(text)
    assert (result.exit_code, printed) == (1, "")


def test_a_command_reads_nothing_and_lacks_what_is_unset(run, monkeypatch):
    monkeypatch.setenv("KEPT", "a")
    monkeypatch.setenv("HIDDEN", "b")
    assert run('cat; echo "$KEPT${HIDDEN-none}"', unset=("HIDDEN",))[1] == "anone\n"


def test_a_command_that_could_not_begin_says_so(run, tmp_path, monkeypatch):
    result, printed = run("true", folder=tmp_path / "gone")
    assert not result.began
    assert "gone" in printed
    assert run("no-such-program")[0].began
    monkeypatch.setenv("PATH", str(tmp_path))
    result, printed = run("true", shell="bash")
    assert not result.began
    assert "bash is not installed" in printed


@pytest.mark.parametrize(
    ("written", "outputs"),
    [
        ("", {}),
        ("a=x?y=z\nb=\n", {"a": "x?y=z", "b": ""}),
        ("\nother=1\na=x\r\n\ny\n\nb=2", {"a": "x\n\ny", "b": "2"}),
        ("a<<END\nb=1\nENDS\n\nEND\nother=1\nb<<.\n.", {"a": "b=1\nENDS\n", "b": ""}),
    ],
)
def test_an_output_may_be_empty_or_have_any_lines(run, tmp_path, written, outputs):
    (tmp_path / "it").write_bytes(written.encode())
    result, _ = run("cat it > $BYTHEBOOK_OUTPUT", outputs=("a", "b"))
    assert (result.outputs, result.unread) == (outputs, "")


@pytest.mark.parametrize(
    ("writes", "why"),
    [
        (r"printf 'a=1\nLEVEL=2\n' >>", "LEVEL may begin a value, or be a line of another"),
        (r"printf 'a=1\na=2\n' >>", "a may begin"),
        (r"printf 'b=1\na<<END\nx\n' >>", "line 2 begins no value"),
        ("echo loose >>", "line 1 begins no value"),
        (r"printf 'a=\377' >>", "utf-8"),
        ("(echo a=1; seq 300000) >", "over 1 MiB"),
        ("rm $BYTHEBOOK_OUTPUT; mkfifo", "not a regular file"),
    ],
)
def test_a_file_that_is_ambiguous_gives_no_output_and_says_why(run, writes, why):
    result, _ = run(f"{writes} $BYTHEBOOK_OUTPUT", outputs=("a", "b"))
    assert result.outputs == {}
    assert why in result.unread
