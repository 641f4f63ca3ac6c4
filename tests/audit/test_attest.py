"""A pipeline demands a run that vouches for its commit."""

import json
import subprocess
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from bythebook.adapters import git
from support.helpers import policy, protocol, refused, sql
from support.repository import Repository
from support.tampering import edit

PINNED = {"title": "Sign off", "approval": {"pins": ["HEAD"]}}
DEPLOY = "Bash", {"command": "./deploy"}


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path / "project")


@pytest.fixture
def session(engine, repo):
    return engine.session("chat", folder=repo.folder)


@pytest.fixture
def start(engine, session):
    def start(*steps, **keys):
        engine.catalog.add(protocol(*steps or ["One"], **keys))
        return session.start("Deploy")

    return start


@pytest.fixture
def lacking(engine, repo):
    def lacking(commit=None, **how):
        found = engine.audit.attest("Deploy", commit or repo.head, **how)
        assert found.ok == bool(found.statement) == (not found.lacking)
        return " ".join(found.lacking)

    return lacking


@pytest.fixture
def doubts(engine, repo):
    def doubts(commit=None):
        found = engine.audit.attest("Deploy", commit or repo.head)
        assert found.statement["predicate"]["notProven"] == found.not_proven
        return " ".join(found.not_proven)

    return doubts


def finish(session):
    for step in session.status().steps:
        if step.status in ("pending", "in_progress"):
            session.update(step.index, "done", "Did it")
    return session.finish("All is well")


def approve(engine, by="ben"):
    return engine.acting_as(by).answer(engine.holds()[0].id, "approve")


def test_a_run_that_a_model_drives_with_its_tools_vouches_too(engine, session, repo, lacking):
    engine.catalog.add(protocol("One"))
    assert session.call("protocol", {"op": "start", "name": "Deploy"}).ok
    session.update(1, "done", "Did it")
    assert session.call("protocol", {"op": "finish", "report": "All is well"}).ok
    assert (engine.runs()[0].started_on.commit, lacking()) == (repo.head, "")


def test_a_run_vouches_only_for_the_commit_at_which_it_finished(
    start, session, repo, lacking, doubts, engine, strongest
):
    first = start().started_on.commit
    assert "it is running" in lacking(first)
    last = repo.commit()
    run = finish(session)
    assert (run.finished_on.commit, run.finished_on.clean) == (last, True)
    assert lacking(last) == lacking(last.upper()) == ""
    assert "did not finish at it" in lacking(first)
    assert "No run" in lacking(repo.commit())
    assert last in engine.audit.log(run.id)[-1].summary
    assert f'the commit: Step s1 "One". The run began at commit {first}' in doubts(last)
    is_reported = "client's word" in doubts(last)
    assert run.finished_on.reported == is_reported == (strongest == "reported")

    engine.catalog.add(protocol(name="Other"))
    assert not engine.audit.attest("Other", last).ok
    with refused("invalid_argument", "whole commit"):
        lacking(last[:12])


@pytest.mark.parametrize("name", ["code", "untracked"])
def test_the_tree_must_be_clean_whatever_git_is_told_to_show(start, session, repo, lacking, name):
    repo.git("config", "status.showUntrackedFiles", "no")
    start()
    (repo.folder / name).write_text("changed")
    finish(session)
    assert "not clean" in lacking()


def test_one_good_run_is_enough_and_a_cancelled_or_deviating_one_is_not(start, session, lacking):
    start()
    session.cancel("Not today")
    assert "it is cancelled" in lacking()
    start()
    session.update(1, "skipped", "No need", cause="not_applicable")
    finish(session)
    assert "1 deviation, at s1" in lacking()
    start()
    finish(session)
    start()
    assert lacking() == ""


def test_locks_must_have_been_watched_and_kept(start, session, lacking):
    start(forbids="Bash(./deploy)")
    finish(session)
    assert "not watched" in lacking()
    start(forbids="Bash(./deploy)")
    session.after_tool(*DEPLOY)
    finish(session)
    assert lacking() == "Its locks did not hold: 1 call went against a rule."
    start(forbids="Bash(./deploy)", mode="observe")
    assert session.before_tool(*DEPLOY) is None
    finish(session)
    assert "did not hold" in lacking()
    start(forbids="Bash(./deploy)")
    assert session.before_tool(*DEPLOY)
    finish(session)
    assert lacking() == ""


def test_carrying_over_does_not_hide_that_nobody_watched(start, session, lacking):
    earlier = start("One", "Two", forbids="Bash(./deploy)")
    session.update(1, "done", "Did it")
    session.cancel("Later")
    session.start("Deploy", from_run=earlier.id)
    assert session.before_tool(*DEPLOY)
    finish(session)
    assert "not watched" in lacking()


def test_the_record_must_be_intact_and_no_table_is_believed(start, session, repo, lacking, db):
    start()
    run, other = finish(session), "a" * 40
    sql(db, "UPDATE bythebook_run_tags SET tag = ? WHERE tag LIKE ?", f"commit {other}", "commit%")
    assert "did not finish at it" in lacking(other)
    edit(db, "state", repo.head.encode(), other.encode(), run.id, 3)
    assert "not intact" in lacking(other)


@pytest.mark.parametrize(("by", "is_other"), [("Ana", False), ("cho", False), ("ben", True)])
def test_an_approver_other_than_those_who_asked(engine, session, lacking, by, is_other):
    engine.catalog.add(protocol({"title": "Go", "approval": True}))
    session.start("Deploy", requested_by="cho")
    approve(engine, by)
    finish(session)
    assert lacking() == ""
    assert ("no approver other" in lacking(other_approver=True)) != is_other


def test_an_approval_that_pins_head_lapses_with_it_and_covers_no_later_commit(
    start, session, repo, engine, lacking
):
    assert start(PINNED, "Ship").holds[0].pins == f"{repo.head}  HEAD"
    approve(engine)
    approved = repo.commit()
    with refused("held"):
        session.update(1, "done", "Signed")
    assert approve(engine).pins == f"{approved}  HEAD"
    session.update(1, "done", "Signed")
    repo.commit()
    finish(session)
    assert lacking() == "The approval of step s1 pins HEAD, and does not show this commit."


def test_a_calls_approval_pins_head_with_no_command_and_counts_once_it_is_used(
    start, session, repo, engine, lacking, doubts, monkeypatch
):
    engine.catalog.add(policy({"tool": "Bash(./deploy)", "approval": {"pins": ["HEAD", "code"]}}))
    start()
    assert session.before_tool(*DEPLOY)
    approve(engine)
    finish(session)
    assert "no approver other" in lacking(other_approver=True)

    head = repo.commit()
    start()
    with monkeypatch.context() as patched:
        patched.setattr(subprocess, "Popen", None)
        assert session.before_tool(*DEPLOY)
        assert approve(engine).pins.startswith(f"{head}  HEAD (any uncommitted changes were not")
        assert session.before_tool("Bash", {"command": "git commit -am x && ./deploy"})
        assert session.before_tool(*DEPLOY) is None
    session.after_tool(*DEPLOY)
    finish(session)
    assert lacking(other_approver=True) == ""
    assert "That the tree was clean for a call" in doubts()


def test_the_executor_records_the_commit_that_its_last_command_left(
    engine, repo, lacking, monkeypatch
):
    commit = "git -c user.name=A -c user.email=a@example.org commit --allow-empty -m Release"
    engine.catalog.add(protocol({"title": "Commit", "run": commit}))
    monkeypatch.chdir(repo.folder)
    run = engine.executor.run("Deploy")
    assert run.started_on.commit != run.finished_on.commit == repo.head
    assert lacking() == ""


def test_a_finish_from_another_checkout_is_never_taken_for_the_runs_own(start, engine, tmp_path):
    other = Repository(tmp_path / "other")
    other.commit()
    start()
    finish(engine.session("chat", folder=other.folder))
    assert not engine.audit.attest("Deploy", other.head).ok


def test_head_is_read_as_git_reads_it(repo, tmp_path):
    (inner := repo.folder / "a" / "b").mkdir(parents=True)
    for command in "status", "pack-refs --all", "checkout -b fix/ü", "gc", "checkout --detach":
        repo.git(*command.split())
        assert git.head_of(str(inner)) == repo.head, command
        assert repo.commit() == git.head_of(str(inner)), command
    repo.git("worktree", "add", "-b", "old", tmp_path / "linked", "HEAD~2")
    assert git.head_of(str(tmp_path / "linked")) == repo.git("rev-parse", "old")
    repo.git("checkout", "--orphan", "empty")
    for folder in repo.folder, tmp_path:
        assert git.pinned(str(folder), ["HEAD"]) is git.checkout_of(str(folder), True) is None


def test_an_independent_library_verifies_the_envelope(start, session, repo, engine, cli):
    start(PINNED)
    approve(engine)
    command = ["attest", "--protocol", "Deploy", "--commit", repo.head, "--out", "proof.json"]
    assert "it is running" in cli(*command, "--key", "ci.key", exits=1)
    assert not Path("proof.json").exists()
    run = finish(session)
    for _ in range(2):
        assert f"Attested by run {run.id[:8]}" in cli(*command, "--key", "ci.key")

    public = load_pem_public_key(Path("ci.key.pub").read_bytes())
    key = SSlibKey.from_crypto(public, keyid=public.public_bytes_raw().hex())
    envelope = Envelope.from_dict(json.loads(Path("proof.json").read_text()))
    assert envelope.verify([key], threshold=1)
    statement = json.loads(envelope.payload)
    assert statement["subject"][0]["digest"] == {"gitCommit": repo.head}
    assert statement["predicate"]["approvals"] == [
        {"of": "step s1", "by": ["ben"], "pinsCommit": True}
    ]
    envelope.payload = envelope.payload.replace(b"ben", b"bob")
    with pytest.raises(VerificationError):
        envelope.verify([key], threshold=1)
    assert "no attestation" in cli(*command[:-1], "ci.key.pub", exits=1)


def test_an_approver_is_told_of_uncommitted_changes_and_tidying_up_does_not_hide_them(
    start, session, repo, engine, lacking
):
    start(PINNED, "Tidy")
    approve(engine)
    (repo.folder / "code").write_text("unreviewed")
    with refused("held"):
        session.update(1, "done", "Shipped")
    assert "and uncommitted changes" in approve(engine).pins
    session.update(1, "done", "Shipped")
    repo.git("checkout", ".")
    finish(session)
    assert lacking().endswith("was given with uncommitted changes in the tree.")


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_a_file_that_git_does_not_look_at_is_not_clean(repo, flag):
    (inner := repo.folder / "inner").mkdir()
    repo.git("update-index", flag, "code")
    (repo.folder / "code").write_text("local")
    assert git.checkout_of(str(inner), True).clean is False
    (repo.folder / "code").unlink()  # as a sparse checkout leaves it
    assert git.checkout_of(str(inner), True).clean == (flag == "--skip-worktree")


def test_a_continuation_at_the_same_commit_keeps_its_approvals_and_names_the_earlier_runs(
    start, session, repo, engine
):
    ids = [start(PINNED, "Flaky").id]
    approve(engine)
    session.update(1, "done", "Signed")
    for _ in range(2):
        session.cancel("Again")
        ids.insert(0, session.start("Deploy", from_run=ids[0]).id)
    finish(session)
    said = engine.audit.attest("Deploy", repo.head, other_approver=True).statement["predicate"]
    assert [each["id"] for each in said["continues"]] == ids[1:]
    assert said["approvals"] == [{"of": "step s1", "by": ["ben"], "pinsCommit": True}]


@pytest.mark.parametrize("carries", [True, False])
def test_steps_from_another_commit_do_not_vouch_for_this_one(
    start, session, repo, lacking, carries
):
    earlier = start("Test", "Ship")
    session.update(1, "done" if carries else "in_progress", "They pass")
    session.cancel("It needs a fix")
    repo.commit()
    session.start("Deploy", from_run=earlier.id)
    finish(session)
    assert (f"carries over work from run {earlier.id[:8]}" in lacking()) == carries


def test_an_erased_run_says_so(start, session, repo, engine, lacking, doubts):
    start()
    engine.audit.erase(finish(session).id, "Request 17")
    assert "has been erased" in doubts()
    repo.commit()
    start(PINNED)
    approve(engine)
    engine.audit.erase(finish(session).id, "Request 18")
    assert lacking().endswith("what it showed has been erased.")


def test_a_host_that_only_said_it_watched_is_not_believed(engine, repo, session, lacking, doubts):
    engine.catalog.add(protocol({"title": "Ship", "unlocks": "Bash(./deploy)"}))
    watched = engine.session("chat", folder=repo.folder, watched=True)
    watched.start("Deploy")
    finish(session)
    assert "not watched" in lacking()
    watched.start("Deploy")
    assert watched.before_tool(*DEPLOY) is None
    watched.after_tool(*DEPLOY)
    finish(session)
    assert "It reported 1 call" in doubts()


@pytest.mark.parametrize("is_dirty", [True, False])
def test_work_that_was_carried_over_never_passes_without_a_word(
    start, session, repo, lacking, doubts, is_dirty
):
    if is_dirty:
        (repo.folder / "code").write_text("edited")
    earlier = start("Test", "Ship")
    session.update(1, "done", "They pass")
    session.cancel("Again")
    repo.git("checkout", ".")
    session.start("Deploy", from_run=earlier.id)
    finish(session)
    assert f"run {earlier.id[:8]}" in (lacking() if is_dirty else doubts())


def test_a_start_with_uncommitted_changes_is_named(start, session, repo, doubts):
    (repo.folder / "code").write_text("edited")
    start()
    repo.git("checkout", ".")
    finish(session)
    assert "with uncommitted changes" in doubts()


def test_what_a_person_answered_for_a_command_or_a_check_is_named(
    engine, repo, doubts, monkeypatch
):
    slow = {"title": "Test", "run": "sleep 9", "timeout": 0.1}
    unsure = {"title": "Ship", "run": "true", "if": {"check": "exit 7"}}
    engine.catalog.add(protocol(slow, unsure))
    monkeypatch.chdir(repo.folder)
    run = engine.executor.run("Deploy")
    run = engine.executor.run("Deploy", from_run=run.id)
    for choice in ("done", "yes"):
        engine.answer(run.holds[0].id, choice)
        run = engine.executor.resume(run.id)
    assert "command of step s1" in doubts()
    assert "condition of step s2" in doubts()
    assert "command of step s2" not in doubts()


@pytest.mark.parametrize(
    ("end", "by_operator", "change"),
    [
        ("cancel", False, "commit"),
        ("fail", True, "edit"),
        ("fail", False, None),
        ("fail", True, None),
        ("cancel", True, None),
    ],
)
def test_carried_work_counts_only_if_its_run_also_stopped_at_the_commit(
    start, session, engine, repo, lacking, end, by_operator, change, monkeypatch
):
    monkeypatch.chdir(repo.folder)
    head, earlier = repo.head, start("Test", "Ship")
    if change == "commit":
        repo.commit()
    elif change:
        (repo.folder / "code").write_text("edited")
    session.update(1, "done", "They pass")
    getattr(engine, end)(earlier.id, "No") if by_operator else getattr(session, end)("No")
    repo.git("reset", "--hard", head)
    session.start("Deploy", from_run=earlier.id)
    finish(session)
    assert (f"from run {earlier.id[:8]}" in lacking()) == bool(change)


@pytest.mark.parametrize("visits", ["HEAD", "HEAD~"])
def test_a_rollback_that_goes_back_to_the_commit_does_not_vouch_for_it(
    engine, repo, lacking, monkeypatch, tmp_path, visits
):
    repo.commit()
    test = {"title": "Test", "run": f"git checkout --detach {visits}"}
    ship = {"title": "Ship", "run": "test -e ../ready"}
    engine.catalog.add(
        protocol(test, ship, on_failure=[{"title": "Back", "run": "git switch main"}])
    )
    monkeypatch.chdir(repo.folder)
    failed = engine.executor.run("Deploy")
    (tmp_path / "ready").touch()
    assert engine.executor.run("Deploy", from_run=failed.id).status == "done"
    assert bool(lacking()) == (visits != "HEAD")


def test_work_of_a_run_that_stopped_unseen_does_not_count(start, session, engine, lacking, clock):
    earlier = start("Test", {"title": "Ship", "approval": {"expires": 60}})
    session.update(1, "done", "They pass")
    clock.advance(61)
    assert engine.run(earlier.id).status == "failed"
    session.start("Deploy", from_run=earlier.id)
    approve(engine)
    finish(session)
    assert "Start a fresh run" in lacking()


def test_git_is_asked_for_a_head_that_its_files_do_not_plainly_give(repo):
    """So it is with reftable, which older gits cannot make."""
    repo.git("symbolic-ref", "refs/heads/alias", "refs/heads/main")
    repo.git("symbolic-ref", "HEAD", "refs/heads/alias")
    assert git.pinned(str(repo.folder), ["HEAD"]).startswith(repo.head)


TEST = {"title": "Test", "check": "true"}
BUILD = {"title": "Build", "run": "true"}


def test_what_is_tested_and_then_committed_is_vouched_for(start, session, repo, doubts):
    start(TEST)
    (repo.folder / "code").write_text("bumped")
    session.update(1, "done", "They pass")
    repo.git("commit", "-am", "Bump")
    finish(session)
    assert "Step" not in doubts()


@pytest.mark.parametrize("hides", [False, True])
def test_a_fix_that_was_tested_and_taken_back_is_not(start, session, repo, lacking, hides):
    start(TEST, {"title": "Look", "check": "true"})
    repo.git("update-index", "--assume-unchanged" if hides else "--no-assume-unchanged", "code")
    (repo.folder / "code").write_text("fixed")
    session.update(1, "done", "They pass")
    repo.git("update-index", "--no-assume-unchanged", "code")
    repo.git("stash")
    finish(session)
    assert 'changed after this was proven: Step s1 "Test".' in lacking()


def test_a_commit_after_the_tests_is_shown_to_the_approver_and_no_later_check_hides_it(
    start, session, repo, engine, lacking
):
    start(TEST, PINNED | {"check": "true"}, post_checks=[{"title": "Up", "check": "true"}])
    session.update(1, "done", "They pass")
    assert "Not proven" not in approve(engine).reason
    repo.commit()
    session.resume()
    assert 'as they are now: Step s1 "Test".' in approve(engine).reason
    finish(session)
    assert 'Step s1 "Test"' in lacking()


def test_agent_and_approver_are_told_of_a_build_that_is_carried_over_a_commit(
    engine, session, repo, monkeypatch, strongest
):
    engine.catalog.add(protocol(TEST | BUILD, PINNED))
    monkeypatch.chdir(repo.folder)
    earlier = engine.executor.run("Deploy")
    engine.answer(earlier.holds[0].id, "reject", by="ben")
    repo.commit()
    reply = session.call("protocol", {"op": "start", "name": "Deploy", "from_run": earlier.id})
    stale = 'Not proven on the files as they are now: Step s1 "Build" (carried over).'
    assert stale in (reply.text.splitlines() if strongest == "proven" else reply.text)
    assert stale in engine.holds()[0].reason


def test_content_is_the_tree_of_the_commit_to_come_and_nothing_is_written(repo):
    (inner := repo.folder / "a b").mkdir()
    (repo.folder / "code").unlink()
    (repo.folder / ".gitignore").write_text("built")
    (repo.folder / "built").touch()
    (inner / "ü").touch(0o755)
    (inner / "link").symlink_to("ü")
    before = {file: file.read_bytes() for file in repo.folder.glob(".git/**/*") if file.is_file()}
    content = git.content_of(str(inner))
    assert before == {f: f.read_bytes() for f in repo.folder.glob(".git/**/*") if f.is_file()}
    repo.git("add", "-A")
    repo.git("commit", "-m", "All")
    assert content == repo.git("rev-parse", "HEAD^{tree}") == git.content_of(str(inner))
    assert git.content_of(str(repo.folder.parent)) is None
