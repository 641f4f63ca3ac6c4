import pytest

from bythebook.audit import history
from bythebook.domain.events import Event
from bythebook.persistence import mapper
from bythebook.projections import timeline
from support.helpers import protocol, refused, statuses
from support.stories import RELEASE, quick, release


def test_the_log_tells_who_did_what_and_on_what_evidence(engine, tmp_path):
    log = engine.audit.log(release(engine, tmp_path).id[:8])
    assert [(e.kind, e.step_id, e.by, e.evidence, e.refused) for e in log] == [
        ("Started", None, "ana", None, False),
        ("AttemptRefused", "s3", "ana", None, True),
        ("StepClosed", "s1", "ana", "claimed", False),
        ("CheckRan", "s2", "ana", "proven", True),
        ("CheckRan", "s2", "ana", "proven", False),
        ("StepClosed", "s2", "ana", "proven", False),
        ("HoldOpened", "s3", "ana", None, False),
        ("HoldAnswered", "s3", "bo", None, False),
        ("StepClosed", "s3", "ana", "claimed", False),
        ("Finished", None, "ana", None, False),
    ]
    assert [entry.number for entry in log] == list(range(1, 11))
    assert log[2].summary == 'Done (claimed): s1 "Tell Zoë Private"'
    assert (log[2].detail, log[2].via) == ("told Zoë Private", "library")
    assert log[3].detail == "built for Zoë Private\n"


def test_every_event_of_a_run_has_words():
    events = {kind for topic, kind in Event.BY_TOPIC.items() if topic.startswith("ProtocolRun.")}
    assert events <= set(timeline._TELLERS), "tell it in projections/timeline.py"


def test_provenance_is_of_the_version_that_ran(engine, tmp_path):
    run = release(engine, tmp_path)
    assert engine.audit.provenance(run.id).diff == ""
    engine.acting_as("bo").catalog.add(RELEASE.replace("Ship it", "Sink it"))
    found = engine.audit.provenance(run.id)
    assert (found.version, found.current_version, found.added_by) == (1, 2, "ana")
    changed = [line for line in found.diff.splitlines()[2:] if line[0] in "+-"]
    assert [(line[0], line[-7:]) for line in changed] == [("-", "Ship it"), ("+", "Sink it")]
    assert engine.catalog.add(found.text).content_hash == run.content_hash


def test_replay_gives_what_the_session_saw_at_each_moment(engine, session, clock):
    engine.catalog.add(protocol())
    seen = []

    def look():
        seen.append((clock.now(), session.todo(), session.reminder(), session.status()))

    for act in (
        lambda: session.set_plan(["Mine"]),
        lambda: session.start("Deploy"),
        lambda: session.update(1, "done", "one"),
        lambda: session.set_plan(["Mine", "Also mine"]),
        lambda: session.cancel("enough"),
        lambda: session.start("Deploy"),
    ):
        act()
        look()
    for at, *live in seen:
        then = engine.audit.replay_session("chat", at=at)
        assert [then.todo, then.reminder, then.run] == live

    run_id = seen[1][3].id
    then = engine.audit.replay(run_id, event=2)
    assert [then.todo, then.reminder, then.run] == list(seen[2][1:])
    assert (then.event, then.events) == (2, 3)
    assert engine.audit.replay(run_id, at=seen[3][0]).todo == seen[3][1]
    last = engine.audit.replay(run_id)
    assert (last.todo, last.reminder, last.run.status) == (seen[4][1], None, "cancelled")


def test_replay_executes_nothing_and_never_stops_inside_a_command(engine, reopen, tmp_path):
    run = release(engine, tmp_path)
    audit = reopen(runner=lambda command: pytest.fail("it ran")).audit
    end = audit.feed_end()
    replays = [audit.replay(run.id, event=number) for number in range(1, 11)]
    assert [then.event for then in replays] == [1, 2, 3, 4, 7, 7, 7, 8, 9, 10]
    assert statuses(replays[4].todo) == ["done", "done", "pending"]
    assert replays[4].run.holds[0].step_id == "s3"
    assert audit.feed_end() == end


def test_replay_refuses_a_moment_that_never_was(engine, clock):
    engine.catalog.add(protocol())
    before, run = clock.now(), quick(engine)
    for given in ({"event": 0}, {"event": 3}, {"at": before}, {"event": 1, "at": clock.now()}):
        with refused("invalid_argument"):
            engine.audit.replay(run.id, **given)
    with refused("no_such_session"):
        engine.audit.replay_session("chat", "bo")


def test_stats_count_outcomes_durations_and_troubled_steps(engine, clock, session, tmp_path):
    release(engine, tmp_path)
    engine.catalog.add(protocol())
    for seconds in (10, 30, 20):
        run = session.start("Deploy")
        clock.advance(seconds)
        for step in run.steps:
            session.update(step.index, "skipped" if step.step_id == "s1" else "done", "seen")
        session.finish("fine")
    session.update(session.start("Deploy").steps[0].index, "failed", "broke")
    session.fail("broke")
    engine.catalog.add(protocol("New"))
    quick(engine, end=None)

    new, old, released = engine.audit.stats()
    assert (new.version, new.runs, new.median_seconds, new.steps) == (2, 1, None, [])
    assert old.outcomes == {"running": 0, "done": 3, "failed": 1, "cancelled": 0}
    assert (round(old.median_seconds), round(old.max_seconds)) == (20, 30)
    assert [(s.title, s.failed, s.skipped) for s in old.steps] == [("One", 1, 3)]
    assert [(s.step_id, s.held, s.refused) for s in released.steps] == [("s3", 1, 1), ("s2", 0, 1)]
    assert engine.audit.stats("release") == [released]
    assert [each.runs for each in engine.audit.stats(last=3)] == [1, 2]


def test_replay_follows_a_run_that_was_handed_over(engine, session, clock):
    engine.catalog.add(protocol())
    run = session.start("Deploy")
    session.update(1, "done", "one")
    engine.hand_over(run.id, user="bo", session="theirs")
    before, after = (engine.audit.replay(run.id, event=number) for number in (2, 3))
    assert [(then.user, then.session) for then in (before, after)] == [
        ("ana", "chat"),
        ("bo", "theirs"),
    ]
    assert statuses(before.todo) == statuses(after.todo) == ["done", "pending", "pending"]
    assert engine.audit.replay_session("chat").todo == []


def test_following_a_log_reads_only_what_is_new(engine, session, reopen, monkeypatch):
    engine.catalog.add(
        protocol(*(f"Tell {{{{ who }}}} {n}" for n in range(30)), params={"who": {}})
    )
    run = session.start("Deploy", {"who": "Zoë"})
    follower, read = reopen().audit, []
    seen = follower.log(run.id)
    for module in (history, mapper):
        monkeypatch.setattr(
            module, "decode", lambda row, f=mapper.decode: read.append(row) or f(row)
        )
    for step in run.steps:
        session.update(step.index, "done", "told")
        seen += follower.log(run.id, since=len(seen))
        assert follower.log(run.id, since=len(seen)) == []
    assert len(read) < 40
    assert seen == engine.audit.log(run.id)

    session.finish("all told")
    engine.audit.erase(run.id, "asked to")
    assert follower.log(run.id, since=len(seen)) == engine.audit.log(run.id)[len(seen) :]


def test_a_personal_protocol_is_told_from_its_shared_namesake(engine):
    engine.catalog.add(protocol("Ship"))
    shared = engine.session("one").start(name := engine.catalog.list()[0].name)
    dan = engine.acting_as("dan")
    dan.catalog.add(protocol("Just ship"), personal=True)
    runs = shared, dan.session("two").start(name)
    headlines = [engine.audit.provenance(each.id).headline.split(",")[0] for each in runs]
    assert headlines == ["Version 1", "Version 1 of dan's personal protocol"]
