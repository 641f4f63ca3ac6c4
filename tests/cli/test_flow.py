"""A person works through conditions, loops and rollback at a terminal."""

import pytest

from support.flow import says, trace
from support.helpers import protocol, spawn, wait_until


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


def test_each_next_line_leads_through_a_question_a_loop_and_an_output(cli, engine):
    loop = {"title": "Do {{ n }}", "for_each": {"n": ["a", "b"]}, "steps": ["Look", "Fix"]}
    pick = {"title": "Pick", "outputs": {"tag": {}}}
    engine.catalog.add(
        protocol({"title": "Warn", "if": "It is late"}, pick, loop, "Push {{ tag }}")
    )
    assert "decide yes|no" in cli("start", "Deploy")
    assert "done 2 --validation '...' --output tag=..." in cli("decide", "no", "-m", "It is noon")
    assert "In: Do a, 1 of 2" in cli("done", "s2", "-m", "seen", "--output", "tag=v1")
    cli("skip", "s3-1.1", "--not-applicable", "-m", "Nothing to see")
    listed = cli("status")
    assert "Do b, 2 of 2\n  [ ] 5. Look [s3-2.1]" in listed
    assert "7. Push v1" in listed
    assert "Now: 4. Pick" in cli("redo", 2, "-m", "The wrong tag")
    assert "Deviation (not applicable, by ana): Look" in cli("cancel", "-m", "Enough")


def test_failing_leads_through_the_undos(cli, engine):
    engine.catalog.add(protocol({"title": "Deploy", "undo": {"title": "Revert"}}, "Check"))
    cli("start", "Deploy")
    cli("done", 1, "-m", "deployed")
    assert "Now: 3. Revert" in cli("fail", "-m", "It is down")
    assert "failed (rolled back)" in cli("done", 3, "-m", "reverted")
    run = engine.runs()[0]
    cli("note", run.id, "It was the proxy")
    assert "Note by ana: It was the proxy" in cli("status", run.id)


def test_a_run_that_fails_shows_what_the_protocol_says_to_do(cli, engine):
    engine.catalog.add(protocol({"title": "Go", "run": "false"}, on_blocked="Page the DBA."))
    assert "Page the DBA." in cli("run", "Deploy", exits=1)


def test_a_waiver_by_number_is_refused_where_the_listing_counts_otherwise(cli, engine):
    engine.catalog.add(protocol())
    cli("start", "Deploy")
    for index in (1, 2, 3):
        cli("done", index, "-m", "seen")
    cli("finish", "-m", "Done")
    run_id = cli("start", "Deploy", "--json")["id"]
    assert "5. Two [s2]" in cli("waive", run_id, 2, "-m", "Moot", exits=1)
    assert "[-] 5. Two" in cli("waive", run_id, 5, "-m", "Moot")


def test_a_job_waits_until_enough_of_a_group_have_approved(cli, engine, db):
    engine.catalog.add(protocol(says("a", approval={"by": ["@dba"], "count": 2})))
    assert "@dba: ben, cho" in cli("group", "dba", "--add", "ben", "--add", "cho")
    with spawn("run", "Deploy", "--wait", "--requested-by", "rita", "--db", db) as job:
        (hold,) = wait_until(engine.holds)
        assert "2 of @dba, and not ana or rita" in cli("holds")
        assert "1 of the 2" in cli("answer", hold.id, "approve", "--user", "ben")
        cli("answer", hold.id, "approve", "--user", "cho")
        assert (job.wait(60), trace()) == (0, ["a"])


def test_an_operator_stops_another_persons_run_in_their_own_name(cli, engine):
    engine.catalog.add(protocol())
    run = engine.session("chat", "ben").start("Deploy")
    cli("cancel", run.id, "-m", "Ben has left")
    assert engine.audit.log(run.id)[-1].by == "ana"
