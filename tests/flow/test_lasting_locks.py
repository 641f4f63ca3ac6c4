"""A lock outlives its run, and neither another protocol nor an outage opens it."""

from pathlib import Path

import pytest

from bythebook import Engine, StoreUnavailable
from support.flow import held
from support.helpers import policy, protocol
from support.server import Served

PAY = {"title": "Pay", "unlocks": "pay"}
APPROVED = PAY | {"approval": True}
MAIL = {"title": "Mail", "unlocks": "mail"}
ONCE = {"title": "Pay", "unlocks": "Bash(pay *)", "done_by": "Bash(pay *)"}
remotely = pytest.mark.parametrize("client", ["remote"], indirect=True)


@pytest.fixture
def session(client):
    return client.session("chat", watched=True)


def sh(line):
    return "Bash", {"command": line}


def locked(session):
    return [tool for tool in ("pay", "mail", "drop") if session.explain(tool).decision == "deny"]


def answer(engine, choice):
    engine.answer(engine.holds()[0].id, choice, note="So.", by="ben")


@pytest.mark.parametrize(
    ("fields", "tools"),
    [({}, ["pay"]), ({"locks": "run"}, []), ({"locks": "always"}, ["pay", "mail", "drop"])],
)
def test_which_locks_hold_before_a_run_and_after_it(engine, session, fields, tools):
    engine.catalog.add(protocol(APPROVED, MAIL, forbids="drop", **fields))
    assert locked(session) == tools
    session.start("Deploy")
    answer(engine, "approve")
    assert locked(session) == ["mail", "drop"]
    for step in (1, 2):
        session.update(step, "done", "Done")
    session.finish("Done")
    assert locked(session) == tools


def test_always_covers_a_used_protocol_in_its_latest_version(engine, session):
    engine.catalog.add(protocol(MAIL, name="Inner"))
    engine.catalog.add(protocol({"title": "Use", "uses": "Inner"}, locks="always"))
    assert locked(session) == ["mail"]
    engine.catalog.add(protocol(PAY, name="Inner", forbids="drop"))
    assert locked(session) == ["pay", "drop"]
    session.start("Deploy")
    assert locked(session) == ["drop"]


@pytest.mark.parametrize(
    ("step", "fields", "opens"),
    [
        (PAY | {"unlocks": "*"}, {}, False),
        (PAY, {"locks": "always"}, False),
        (APPROVED, {"locks": "run"}, False),
        (APPROVED, {}, True),
    ],
)
def test_another_protocol_opens_a_lock_only_if_it_is_as_strict(
    engine, session, start, step, fields, opens
):
    engine.catalog.add(protocol(APPROVED, name="Refund"))
    if start(step, **fields).holds:
        answer(engine, "approve")
    assert (session.before_tool("pay") is None) is opens


def test_a_new_version_with_no_approval_does_not_free_the_run_that_waits_for_one(
    engine, session, start
):
    start(APPROVED)
    engine.catalog.add(protocol(PAY))
    assert locked(session) == ["pay"]


@pytest.mark.parametrize("how", ["reject", "expire"])
def test_a_refused_approval_keeps_its_call_locked_until_a_new_run_s_is_granted(
    engine, client, session, start, clock, how
):
    run = start(PAY | {"approval": {"expires": "1h"}}, MAIL, locks="run")
    answer(engine, how) if how == "reject" else clock.advance(3600)
    assert "pay" in locked(session)
    session.new_turn()
    assert (engine.run(run.id).status, locked(session)) == ("failed", ["pay"])
    assert locked(client.session("another")) == []

    session.start("Deploy")
    session.cancel("Never mind")
    session.new_turn()
    assert locked(session) == ["pay"]

    session.start("Deploy")
    answer(engine, "approve")
    assert session.before_tool("pay") is None
    session.cancel("Enough")
    session.new_turn()
    assert locked(session) == []


@pytest.mark.parametrize("how", ["cancel", "fail", "hand_over"])
def test_the_other_locks_hold_until_the_user_next_writes(engine, session, start, reopen, how):
    run = start(PAY, MAIL, forbids="drop")
    getattr(engine, how)(run.id, "elsewhere")
    for agent in (session, session.child("helper"), reopen().session("chat")):
        assert locked(agent) == ["pay", "mail", "drop"]
    session.new_turn()
    assert locked(session) == []


def test_starting_another_protocol_does_not_shake_off_the_locks_of_a_cancelled_run(
    engine, session, start
):
    start("Check", PAY)
    session.cancel("Too slow")
    engine.catalog.add(protocol(PAY, name="Shortcut"))
    session.start("Shortcut")
    assert locked(session) == ["pay"]


def test_a_personal_entry_binds_only_its_owner(engine, session):
    ben = engine.acting_as("ben")
    ben.catalog.add(protocol(APPROVED), personal=True)
    ben.catalog.add(policy({"tool": "drop", "require": "false"}), personal=True)
    engine.catalog.add(protocol(MAIL, name="Mine", locks="always"), personal=True)
    assert (locked(session), locked(ben.session("his"))) == (["mail"], ["pay", "drop"])


def test_where_narrows_a_shared_lock(engine, session):
    engine.catalog.add(protocol(APPROVED, where="session.user == 'ben'"))
    assert (locked(session), locked(engine.acting_as("ben").session("his"))) == ([], ["pay"])


def test_a_value_is_locked_with_no_run_only_as_far_as_its_parameter_allows(engine, session):
    push = APPROVED | {"unlocks": "Bash(git push origin {{ tag }})"}
    engine.catalog.add(protocol(push, params={"tag": {"pattern": "v[0-9.]+"}}))
    refusals = [session.before_tool(*sh(f"git push origin {ref}")) for ref in ("v1.2", "main")]
    assert list(map(bool, refusals)) == [True, False]


def test_an_approval_for_one_order_pays_no_other_and_the_log_has_the_arguments(
    engine, session, start
):
    only = {"tool": "pay", "args": {"id": "{{ order }}", "items": ["lamp"]}}
    run = start(APPROVED | {"unlocks": only}, params={"order": {}}, given={"order": "77"})
    answer(engine, "approve")
    tried = [("78", ["lamp"]), ("77", ["lamp", "sofa"]), ("77", ["lamp"])]
    for id_, items in tried:
        if session.before_tool("pay", {"id": id_, "items": items}) is None:
            session.after_tool("pay", {"id": id_, "items": items})
    calls = engine.audit.calls(run.id)
    assert [tuple(call.args.values()) for call in calls] == tried
    assert [call.outcome for call in calls] == ["refused", "refused", "ok"]


def test_a_refusal_with_no_run_is_logged_and_so_is_a_call_made_in_spite_of_it(engine, session):
    engine.catalog.add(protocol(APPROVED))
    assert session.before_tool("pay")
    session.after_tool("pay")
    calls = [(c.outcome, c.despite_lock, str(c.rule)) for c in engine.audit.calls(session="chat")]
    assert calls == [("refused", False, "Deploy@1 unlocks 1"), ("ok", True, "Deploy@1 unlocks 1")]


def test_a_line_may_not_edit_a_pinned_file_and_then_make_the_approved_call(engine, session, start):
    Path("plan.sql").write_text("select 1")
    start(ONCE | {"approval": {"pins": ["plan.sql"]}})
    answer(engine, "approve")
    assert "in a call of its own" in session.before_tool(*sh("echo drop > plan.sql && pay"))
    assert session.explain(*sh("cat plan.sql && pay")).decision == "allow"
    Path("plan.sql").write_text("drop")
    assert session.before_tool(*sh("pay"))


def test_a_symlink_does_not_hide_a_forbidden_file(session, start):
    Path("policies").mkdir()
    Path("elsewhere").symlink_to("policies")
    start("Work", forbids="Edit(policies/**)")
    assert "forbidden" in session.before_tool("Write", {"file_path": "elsewhere/a.md"})


# Once only


@pytest.mark.parametrize(
    ("line", "ok", "result"),
    [("pay", None, None), ("pay && mail", False, None), ("pay", True, {"paid": False})],
)
@pytest.mark.parametrize(
    ("check", "status", "again"),
    [("true", "done", False), ("exit 1", "pending", True), ("exit 2", "in_progress", False)],
)
def test_after_a_call_that_may_have_had_its_effect_the_check_decides(
    session, start, line, ok, result, check, status, again
):
    wanted = {"tool": "Bash", "args": {"command": "pay"}, "result": {"paid": True}}
    start(ONCE | {"done_by": wanted, "check": check}, "Mail")
    assert session.before_tool(*sh(line)) is None
    session.after_tool(*sh(line), ok, result)
    run = session.status()
    assert run.steps[0].status == status
    assert held(run) == [("interrupted", "s1")] * (status == "in_progress")
    assert (session.before_tool(*sh("pay")) is None) is again


def test_with_no_check_a_person_decides(engine, session, start):
    start(ONCE)
    session.before_tool(*sh("pay"))
    session.after_tool(*sh("pay"), ok=None)
    assert "Held (interrupted" in session.before_tool(*sh("pay"))
    answer(engine, "retry")
    assert session.before_tool(*sh("pay")) is None


@pytest.mark.parametrize(
    ("line", "result"),
    [
        ("pay --help", None),
        ("pay --dry-run", None),
        ("pay", {"content": [{"type": "text", "text": "Declined"}], "isError": True}),
    ],
)
def test_a_call_that_did_nothing_neither_closes_its_step_nor_uses_up_its_permit(
    session, start, line, result
):
    start(ONCE, "Mail")
    assert session.before_tool(*sh(line)) is None
    session.after_tool(*sh(line), True, result)
    assert session.todo()[0].status != "done"
    assert session.before_tool(*sh("pay")) is None


def test_a_call_that_began_early_or_ran_elsewhere_proves_nothing(session, start, tmp_path):
    start("Fix it", {"title": "Test it", "done_by": "Bash(pytest)"}, "Report")
    session.before_tool(*sh("pytest"))
    session.update(1, "done", "Fixed")
    session.after_tool(*sh("pytest"))
    session.after_tool(*sh("pytest"), cwd=str(tmp_path.parent))
    assert session.todo()[1].status == "pending"
    session.after_tool(*sh("pytest"))
    assert session.todo()[1].status == "done"


@pytest.mark.parametrize("judge", ["before_tool", "explain"])
def test_no_command_runs_while_a_call_is_judged(session, start, clock, judge):
    probed = {"title": "Mend", "if": {"check": "touch probed; false"}}
    start({"title": "Settle", "wait": "1m"}, probed, APPROVED | {"check": "touch probed"})
    clock.advance(60)
    assert getattr(session, judge)("pay")
    assert (locked(session), Path("probed").exists()) == (["pay"], False)
    session.status()
    assert Path("probed").exists()


# Through a server


@pytest.fixture
def sent(client):
    bodies, connection = [], client._transport.connection
    send = connection._exchange
    connection._exchange = lambda request: bodies.append(request.body or b"") or send(request)
    return bodies


@remotely
def test_a_large_result_closes_its_step_and_does_not_travel(session, start, sent):
    start(PAY | {"done_by": {"tool": "pay", "result": {"paid": True}}}, "Mail")
    assert session.before_tool("pay") is None
    news = session.after_tool("pay", result={"receipt": "line " * 500_000, "paid": True})
    assert news.startswith("Step 1 is done")
    assert b"line line" not in b"".join(sent)


@remotely
def test_a_secret_is_judged_whole_and_does_not_travel(engine, session, start, sent, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", secret := "orders-main-7731")
    login = {"from": "log_in", "value": "result.key"}
    rules = [
        {"tool": "pay", "require": "args.key == key", "approval": True},
        {"tool": "mail", "limit": {"max": 1, "per": "args.key"}},
    ]
    engine.catalog.add(policy(*rules, facts={"key": login}))
    start("Warn", {"title": "Stop", "unlocks": "Bash(stop orders-main-*)"})
    assert "locked until step 2" in session.before_tool(*sh(f"stop {secret}"))
    session.after_tool("log_in", result={"key": secret})
    assert "waits for approval" in session.before_tool("pay", {"key": secret})
    assert [bool(session.before_tool("mail", {"key": secret})) for _ in "12"] == [False, True]
    assert b"stop ***" in b"".join(sent)
    assert secret.encode() not in b"".join(sent)


# Outages


@pytest.fixture(params=["server down", "bad token", "store away"])
def cut_off(request, engine, db):
    """Gives a session that reaches the store, and then one in a new engine that does not."""
    if request.param == "store away":
        yield from _with_the_store_away(engine, db)
        return
    with Served(engine) as server:
        client = server.remote("ana", "operator")

        def cut():
            token = client._transport.connection._token
            server.close() if request.param == "server down" else (token := f"{token[:-4]}0000")
            return server.enter_context(Engine(server.url, token=token, timeout=0.2))

        yield client.session("chat", watched=True), lambda name="chat": cut().session(name)


def _with_the_store_away(engine, db):
    with Engine(db, timeout=0.2) as new, pytest.MonkeyPatch.context() as patch:

        def cut(name="chat"):
            patch.setattr(new._repository.store, "heads", _away)
            patch.setattr(new._repository.store, "insert_events", _away)
            return new.session(name)

        yield engine.session("chat", watched=True), cut


def _away(*_):
    raise StoreUnavailable("It is away.")


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_an_outage_or_a_bad_token_changes_no_refusal(engine, cut_off, is_cancelled):
    session, cut = cut_off
    engine.catalog.add(protocol(APPROVED, name="Refund"))
    engine.catalog.add(protocol("Check", MAIL, forbids="drop"))
    small = {"tool": "ship", "require": "args.kg < 5", "else": "Too heavy."}
    engine.catalog.add(policy(small, {"tool": "book", "limit": {"max": 9}}))
    session.start("Deploy")
    if is_cancelled:
        session.cancel("Too slow")

    session = cut()
    assert locked(session) == ["pay", "mail", "drop"]
    assert session.before_tool("ship", {"kg": 9}) == "Refused: Too heavy."
    assert "cannot be reached" in session.before_tool("book")
    assert session.before_tool("ship", {"kg": 1}) is session.before_tool(*sh("make")) is None


def test_a_new_session_in_an_outage_has_the_catalog_s_locks(engine, cut_off):
    session, cut = cut_off
    engine.catalog.add(protocol(APPROVED))
    assert session.before_tool("look") is None
    assert locked(cut("new")) == ["pay"]


def test_rules_that_were_never_learned_let_only_reading_through(cut_off):
    session = cut_off[1]()
    for call in (sh("make"), ("Write", {"file_path": "a"}), ("pay", {})):
        assert "only reading is allowed" in session.before_tool(*call)
    for call in (sh("cat a | grep b"), ("Read", {"file_path": "a"})):
        assert session.before_tool(*call) is None


@pytest.mark.parametrize("cut_off", ["bad token", "store away"], indirect=True)
def test_an_edit_in_an_outage_is_not_lost_on_a_fact(engine, cut_off):
    session, cut = cut_off
    tested = {"from": "test", "value": "true", "initial": False, "until": "edit"}
    engine.catalog.add(policy({"tool": "push", "require": "tested"}, facts={"tested": tested}))
    session.after_tool("test")
    assert session.explain("push").decision == "allow"
    assert cut().before_tool("edit") is None
    assert session.before_tool("push")


def test_a_verdict_in_an_outage_is_recorded_once_by_two_engines(engine, reopen):
    engine.catalog.add(policy({"tool": "book", "limit": {"max": 9}}))
    session = engine.session("chat")
    assert session.before_tool("look") is None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine._repository.store, "heads", _away)
        patch.setattr(engine._repository.store, "insert_events", _away)
        assert session.before_tool("book")
    for each in (reopen().session("chat"), session):
        assert each.before_tool("look") is None
    assert [call.cause for call in engine.audit.calls(session="chat")] == ["store_away"]
