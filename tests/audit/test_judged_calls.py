"""The calls that rules were about: replayed, exported, verified, erased and copied."""

import json
from datetime import timedelta
from pathlib import Path

import pytest

from bythebook import Engine, verify_bundle
from bythebook.domain.ids import memory_id
from support.helpers import policy, protocol, refused, sql
from support.tampering import delete, forge

ORDER = {"id": "7", "to": "only-ana-knows-this"}
CALLS = memory_id("ana", "chat")


@pytest.fixture
def refund(engine, session, clock):
    """It is refused, looked up, held, approved and made, a minute apart. Two policies judge it."""
    known = {"tool": "refund", "require": "args.id in orders"}
    facts = {"orders": {"from": "get_order", "key": "args.id"}}
    engine.catalog.add(policy(known, {"tool": "refund", "approval": True}, facts=facts))
    engine.catalog.add(policy({"tool": "refund", "limit": {"max": 5}}, name="Limits"))
    engine.catalog.add(protocol("One"))

    def refund():
        assert session.before_tool("refund", ORDER)
        clock.advance(60)
        session.after_tool("get_order", {"id": "7"}, result={"total": 20})
        clock.advance(60)
        assert session.before_tool("refund", ORDER)
        hold = engine.acting_as("ben").answer(engine.holds()[0].id, "approve")
        assert session.before_tool("refund", ORDER) is None
        clock.advance(60)
        session.after_tool("refund", ORDER)
        return hold

    return refund


@pytest.fixture
def in_a_run(session, refund):
    session.start("Deploy")
    hold = refund()
    return session.cancel("Enough"), hold


def verified(bundle, **against):
    Path("bundle.json").write_text(json.dumps(bundle))
    return verify_bundle("bundle.json", **against)


def whole_record(engine):
    return str(engine.audit.feed(limit=1000).items)


def test_a_session_with_no_plan_is_replayed_with_its_calls_and_facts(engine, refund, clock):
    began = clock.now()
    refund()

    def then(seconds):
        past = engine.audit.replay_session("chat", at=began + timedelta(seconds=seconds))
        return [call.outcome for call in past.judged], past.facts

    assert then(30) == (["refused"], {})
    assert then(150) == (["refused", "ok", "refused", "unknown"], {"orders": {"7": {"total": 20}}})
    assert then(210)[0][-1] == "ok"


def test_a_sessions_bundle_has_its_calls_holds_and_rules_and_verifies_offline(engine, refund):
    hold = refund()
    bundle = json.loads(engine.audit.export_session("chat"))
    assert [each["id"] for each in bundle["holds"]] == [hold.id]
    assert len(bundle["entries"]) == 2
    engine.catalog.add(policy({"tool": "other", "require": "false"}))
    engine.audit.checkpoint("signed")
    assert verified(bundle, checkpoint="signed").ok

    calls = bundle["calls"]
    shorter = calls | {"events": calls["events"][:-1], "version": calls["version"] - 1}
    assert verified(bundle | {"calls": shorter}).ok
    assert not verified(bundle | {"calls": shorter}, checkpoint="signed").ok
    for change in {"holds": []}, {"entries": bundle["entries"][:1]}, {"user": "ben"}:
        assert not verified(bundle | change).ok, change
    for old, new in ("only-ana", "only-ben"), ("approve", "reject"), ("args.id in", "args.to in"):
        assert not verified(json.loads(json.dumps(bundle).replace(old, new))).ok, old
    with refused("no_such_session"):
        engine.audit.export_session("other")


def test_a_runs_bundle_has_every_entry_that_judged_its_calls_and_their_holds(engine, in_a_run):
    run, hold = in_a_run
    bundle = json.loads(engine.audit.export(run.id))
    judges = {engine.catalog.get(name).id for name in ("Shop", "Limits")}
    assert {each["id"] for each in bundle["judges"]} == judges
    assert [each["id"] for each in bundle["holds"]] == [hold.id]
    assert verified(bundle).ok
    for change in {"holds": []}, {"judges": bundle["judges"][1:]}:
        assert not verified(bundle | change).ok, change

    of_session = json.loads(engine.audit.export_session("chat"))
    assert of_session["runs"] == [bundle]
    assert verified(of_session).ok
    assert not verified(of_session | {"runs": []}).ok
    assert not verified(of_session | {"runs": [bundle | {"holds": []}]}).ok


def test_whoever_approved_a_call_is_among_its_runs_approvers(engine, in_a_run):
    run, _ = in_a_run
    assert [each.id for each in engine.audit.runs(approved_by="ben").items] == [run.id]
    assert "Call of refund began, approved by ben" in engine.audit.export(run.id, "markdown")


@pytest.mark.parametrize(
    "forged", [(b'"version":1', b'"version":2'), (b'"number":2', b'"number":3')]
)
def test_verify_finds_a_call_whose_rule_was_never_published(engine, in_a_run, db, forged):
    assert engine.audit.verify().ok
    made = "SELECT originator_id, max(originator_version) FROM bythebook_events WHERE topic IN"
    made += " ('Calls.Began', 'ProtocolRun.CallBegan') GROUP BY originator_id"
    for stream_id, version in sql(db, made):
        forge(db, "state", *forged, str(stream_id), version)
    findings = engine.audit.verify().findings
    never = {each.stream_id for each in findings if "never published" in each.problem}
    assert never == {CALLS, in_a_run[0].id}
    assert "never published" in str(engine.audit.verify(in_a_run[0].id).findings)


def test_verify_finds_that_the_hold_of_a_call_is_gone(engine, refund, db):
    delete(db, (hold := refund()).id, 1)
    sql(db, "DELETE FROM bythebook_holds")
    (finding,) = engine.audit.verify().findings
    assert (finding.stream_id, hold.id in finding.problem) == (CALLS, True)


def test_erasing_a_run_reaches_the_holds_of_its_calls_and_names_the_session(engine, in_a_run):
    erased = engine.audit.erase(in_a_run[0].id, "Request 17")
    assert ORDER["to"] not in whole_record(engine)
    assert [(each.kind, each.id) for each in erased.copies] == [("session", "chat")]
    assert engine.audit.verify().ok
    assert verified(json.loads(engine.audit.export_session("chat"))).ok


def test_a_run_is_not_erased_while_one_of_its_calls_waits(engine, session):
    engine.catalog.add(policy({"tool": "refund", "approval": True}))
    engine.catalog.add(protocol("One"))
    session.start("Deploy")
    assert session.before_tool("refund", ORDER)
    with refused("held"):
        engine.audit.erase(session.cancel("Enough").id, "Request 17")


def test_erasing_a_session_leaves_what_became_of_each_call(engine, refund, session):
    refund()
    before = [(call.outcome, call.rule) for call in engine.audit.calls(session="chat")]
    assert engine.audit.erase_session("chat", "Request 17").copies == []
    assert not {ORDER["to"], "total"} & set(whole_record(engine).split("'"))
    assert [(call.outcome, call.rule) for call in engine.audit.calls(session="chat")] == before
    assert engine.audit.verify().ok
    assert "rule 1" in str(session.judge("refund", ORDER).rule)


@pytest.mark.parametrize("place", ["local"], indirect=True)
def test_a_copy_and_a_rebuild_keep_calls_holds_and_counts(engine, session, in_a_run, db):
    assert session.before_tool("refund", ORDER)

    def seen(engine):
        return engine.audit.calls(session="chat"), engine.audit.refusals(), engine.holds()

    before = seen(engine)
    assert all(before)
    for table in "sessions", "tallies", "holds":
        sql(db, f"DELETE FROM bythebook_{table}")
    assert not engine.audit.verify().ok
    engine.audit.rebuild()
    assert seen(engine) == before
    assert engine.audit.copy("copy.db").verdict.ok
    with Engine("copy.db", user="ana") as copy:
        assert seen(copy) == before


def test_refusals_are_counted_within_a_period(engine, refund, clock):
    middle = clock.now() + timedelta(seconds=120)
    refund()

    def counted(**period):
        return [(it.rule.number, it.refused) for it in engine.audit.refusals("Shop", **period)]

    assert counted() == [(1, 1), (2, 1)]
    assert (counted(until=middle), counted(since=middle)) == ([(1, 1)], [(2, 1)])
