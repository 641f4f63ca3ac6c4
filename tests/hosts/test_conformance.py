"""One table of situations, on every host. What counts is the journal of what really happened."""

import json
import re
from pathlib import Path
from typing import get_args

import pytest

from support.conformance import frameworks, guard, hooks, journal
from support.generated import assert_current
from support.helpers import protocol, refused, statuses

RIGS = (*hooks.RIGS, *frameworks.RIGS, *guard.RIGS)
PAY = {"title": "Pay", "unlocks": "pay", "done_by": "pay"}
TABLE = {}  # what the manual says of each situation, and the hosts in which it can arise


def situation(row, method="pay", ending=None):
    TABLE[row] = [r for r in RIGS if hasattr(r, method) and ending in (None, *r.endings)]
    return pytest.mark.parametrize("kind_of_rig", TABLE[row], ids=lambda rig: rig.title)


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def rig(kind_of_rig, engine, db):
    return kind_of_rig(engine, db)


@pytest.fixture
def begin(rig, engine):
    def start(*steps, **fields):
        if rig.session.status():
            rig.session.cancel("Once more")
        engine.catalog.add(protocol(*steps, **fields))
        return rig.session.start("Deploy")

    return start


@pytest.fixture
def rule(engine):
    def add(**fields):
        policy = {"kind": "policy", "name": "Bank", "rules": [{"tool": "pay", **fields}]}
        engine.catalog.add(f"---\n{json.dumps(policy)}\n---\n")

    return add


def outcomes(engine):
    calls = engine.audit.calls(session="chat")
    return [call.outcome for call in calls if call.tool.endswith("pay")]


@situation("Its own tools that run, write and read are locked", "use")
@pytest.mark.parametrize(
    ("kind", "pattern", "locked", "free"),
    [
        ("run", "Bash(touch *)", "touch made", "mkdir other"),
        ("write", "Edit(vault/**)", "vault/new", "open/new"),
        ("read", "Read(vault/key)", "vault/key", "open/key"),
    ],
    ids=["run", "write", "read"],
)
def test_each_of_its_own_tools_is_locked(rig, begin, kind, pattern, locked, free):
    for folder in map(Path, ("vault", "open")):
        folder.mkdir()
        (folder / "key").write_text("the contents")
    begin("Look", forbids=pattern)
    rig.use(kind, locked)
    assert journal() == []
    rig.use(kind, free)
    assert journal()


@situation("An MCP tool is locked by its server's name", "pay_by_mcp")
def test_an_mcp_tool_is_locked_by_its_servers_name(rig, begin):
    begin("Look", {"title": "Pay", "unlocks": "mcp__my-bank__*"})
    rig.pay_by_mcp()
    assert journal() == []
    rig.session.update(1, "done", "Looked")
    rig.pay_by_mcp()
    assert journal() == ["paid"]


@situation("A result proves its step, in any shape")
def test_each_shape_of_result_proves_its_step(rig, begin):
    for shape in rig.shapes:
        begin(PAY | {"done_by": {"tool": "pay", "result": {"paid": True}}})
        rig.pay(result=shape)
        assert statuses(rig.session.todo())[-1:] == ["done"], shape


@situation("A plain failure may be tried again", ending="failure")
def test_a_plain_failure_may_be_tried_again(rig, begin, engine):
    begin(PAY)
    rig.pay("failure"), rig.pay(), rig.pay()
    assert (journal(), outcomes(engine)) == (["tried", "paid"], ["failed", "ok", "refused"])


@situation("A call that it declined or paused may be made later", ending="declined")
def test_a_call_that_was_never_made_may_be_made_later(rig, begin, engine):
    begin(PAY)
    rig.pay("declined"), rig.pay()
    assert (journal(), outcomes(engine), engine.holds()) == (["paid"], ["withdrawn", "ok"], [])


@situation("A time-out or a lost connection is not repeated")
@pytest.mark.parametrize("ending", ["timeout", "lost"])
def test_a_call_that_was_cut_off_is_not_repeated(rig, begin, engine, ending):
    begin(PAY)
    rig.pay(ending), rig.pay()
    assert (journal(), outcomes(engine)) == (["paid"], ["unknown", "refused"])
    assert statuses(rig.session.todo()) != ["done"]


@situation("An interrupted call is not repeated", ending="interrupt")
def test_an_interrupted_call_is_not_repeated(rig, begin, engine):
    test_a_call_that_was_cut_off_is_not_repeated(rig, begin, engine, "interrupt")


@situation("A call that another hook rewrote is not repeated", ending="rewritten")
def test_a_rewritten_call_is_not_repeated(rig, begin):
    exact = {"tool": "pay", "args": {"to": "ben"}}
    begin(PAY | {"unlocks": exact, "done_by": exact})
    rig.pay("rewritten"), rig.pay()
    assert journal() == ["paid"]


@situation("A command in the background closes its step when it ends", "run_slowly")
def test_a_slow_command_closes_its_step_when_it_ends(rig, begin):
    begin({"title": "Test", "done_by": "Bash(touch *)"})
    meanwhile = []
    rig.run_slowly("touch tested", lambda: meanwhile.extend(statuses(rig.session.todo())))
    assert (meanwhile == ["done"], statuses(rig.session.todo())) == (False, ["done"])


@situation("Of two calls at once, one is made", "pay_twice_at_once")
def test_of_two_calls_at_once_one_is_made(rig, rule):
    rule(limit={"max": 1})
    rig.pay_twice_at_once()
    assert journal() == ["paid"]


@situation("A sub-agent is bound, and its calls count", "pay_by_sub_agent")
def test_a_sub_agent_is_bound(rig, begin, engine):
    begin(PAY)
    rig.pay_by_sub_agent(), rig.pay_by_sub_agent()
    assert (journal(), outcomes(engine)) == (["paid"], ["ok", "refused"])


@situation("A policy holds with no run")
def test_a_policy_holds_with_no_run_and_one_approval_covers_one_call(rig, rule, engine):
    rule(approval=True)
    rig.pay()
    assert journal() == []
    engine.answer(engine.holds()[0].id, "approve", by="omar")
    rig.pay(), rig.pay()
    assert (journal(), engine.runs()) == (["paid"], [])


@situation("`approval: user` is asked for in")
@pytest.mark.parametrize("agrees", [True, False])
def test_the_user_approves_where_the_host_can_be_trusted_to_ask(rig, rule, engine, agrees):
    rule(approval="user")
    if rig.asks == "hold":
        rig.pay()
        engine.answer(engine.holds()[0].id, "approve" if agrees else "reject")
        rig.pay()
    else:
        rig.pay_once_asked(agrees)
    assert (journal(), engine.holds()) == (["paid"] * agrees, [])
    assert (outcomes(engine)[-1] == "ok") is agrees


@situation("A model that keeps repeating a held call loses its turn", "insist")
def test_a_model_that_insists_loses_its_turn(rig, rule):
    rule(approval=True)
    assert 1 < rig.insist(8) < 8
    assert journal() == []


@situation("It will not start with a tool that no rule could reach", "start_with_a_remote_server")
def test_a_tool_that_cannot_be_judged_is_refused_at_the_start(rig, rule):
    rig.start_with_a_remote_server()
    rule(require="false")
    with refused("invalid_argument", "no call can be judged"):
        rig.start_with_a_remote_server()


def test_the_frameworks_have_no_tool_that_is_new_to_us():
    """Decide how a new one is judged, and give it a case. test_programs.py has the agents'."""
    import agents
    from agents.sandbox.capabilities import tools as sandbox
    from langchain.agents import middleware
    from pydantic_ai.tools import ToolDefinitionKind

    from bythebook.adapters.hosts.frameworks.openai_agents.conversation import SELF_CONTAINED

    kinds = {getattr(kind, "__origin__", kind) for kind in get_args(agents.Tool)}
    assert {kind.__name__ for kind in kinds - set(SELF_CONTAINED)} == {
        *("FunctionTool", "CustomTool", "ShellTool", "LocalShellTool", "ApplyPatchTool"),
        "HostedMCPTool",
    }
    assert {name for name in sandbox.__all__ if name.endswith("Tool")} == {
        *("ExecCommandTool", "WriteStdinTool", "ViewImageTool", "SandboxApplyPatchTool")
    }
    modules = Path(middleware.__file__).parent.glob("*.py")
    with_tools = {it.stem for it in modules if re.search(r"self.tools = (?!\[\])", it.read_text())}
    assert with_tools == {"shell_tool", "file_search", "todo"}
    assert set(get_args(ToolDefinitionKind)) == {"function", "output", "external", "unapproved"}


def test_the_manual_has_this_table():
    def hosts(row):
        if row.endswith(" in"):
            ways = dict.fromkeys(rig.asks for rig in RIGS)
            titles = {way: ", ".join(r.title for r in RIGS if r.asks == way) for way in ways}
            return "; ".join(f"{way} ({titles[way]})" for way in ways)
        others = [rig.title for rig in RIGS if rig not in TABLE[row]]
        if len(others) >= len(TABLE[row]):
            return ", ".join(rig.title for rig in TABLE[row])
        return f"All but {', '.join(others)}" if others else "All"

    lines = ["| Guarantee | Hosts |", "|---|---|", *(f"| {row} | {hosts(row)} |" for row in TABLE)]
    assert_current("docs/hosts.md", "conformance", "\n".join(lines))
