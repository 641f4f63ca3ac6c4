"""The kinds of tool that only the OpenAI Agents SDK has. The rest is in test_framework_locks.py."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from agents import (
    Agent,
    ApplyPatchTool,
    CustomTool,
    FileSearchTool,
    Runner,
    RunState,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellResult,
    ShellTool,
    WebSearchTool,
    function_tool,
    handoff,
)
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import (
    ResponseApplyPatchToolCall,
    ResponseCustomToolCall,
    ResponseFunctionShellToolCall,
)

from bythebook.openai_agents import ByTheBook
from support.drivers.openai_agents import run
from support.helpers import protocol, refused, statuses


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def begin(engine):
    def start(*steps, **fields):
        engine.catalog.add(protocol(*steps, **fields))
        session = engine.session("chat", stop_cap=0, watched=True)
        session.start("Deploy")
        return ByTheBook(session)

    return start


def agent(*calls, name="Operator", **options):
    moves = [[each] for each in (*calls, assistant_message("That is all."))]
    return Agent(name, model=ScriptedModel(moves), **options)


def named(tool, id, /, **arguments):
    return function_call(tool, arguments, call_id=id)


def shell(command):
    action = {"commands": [command]}
    return ResponseFunctionShellToolCall(
        type="shell_call", id=command, call_id=command, action=action, status="completed"
    )


def outcomes(engine):
    return [call.outcome for call in engine.audit.calls(engine.runs()[0].id)]


def last_result(operator):
    return json.dumps(operator.model.last_call.input[-1])


def test_the_shell_tool_is_bash_and_its_exit_code_counts(begin, engine, session):
    book = begin(
        {"title": "Test", "done_by": "Bash(pytest *)"}, {"title": "Ship", "unlocks": "Bash(ship)"}
    )
    ran = []

    def execute(request):
        ran.extend(request.data.action.commands)
        if "text" in ran[-1]:
            return "All passed"
        code = int("broken" in ran[-1])
        return ShellResult([ShellCommandOutput(outcome=ShellCallOutcome("exit", code))])

    commands = ["true && ship", "pytest broken", "pytest text", "pytest good"]
    operator = agent(*map(shell, commands), tools=[ShellTool(executor=execute)])
    run("run", book, operator)
    assert ran == commands[1:]
    assert outcomes(engine) == ["refused", "failed", "unknown", "ok"]
    assert statuses(session.todo()) == ["done", "pending"]
    assert "Ship" in last_result(operator)


def test_the_patch_tool_is_edit(begin):
    class Editor:
        def create_file(self, operation):
            Path(operation.path).touch()

    def create(path):
        operation = {"type": "create_file", "path": path, "diff": "+x"}
        return ResponseApplyPatchToolCall(
            type="apply_patch_call", id=path, call_id=path, operation=operation, status="completed"
        )

    book = begin("Write", forbids="Edit(*.lock)")
    run("run", book, agent(create("a.lock"), create("a.txt"), tools=[ApplyPatchTool(Editor())]))
    assert [path.name for path in Path().glob("a.*")] == ["a.txt"]


def test_a_custom_tool_is_locked(begin, engine):
    entered = []
    query = CustomTool("query", "Runs SQL", lambda _, text: entered.append(text))
    asked = ResponseCustomToolCall(type="custom_tool_call", call_id="1", name="query", input="DROP")
    run("run", begin("Look", forbids="query"), agent(asked, tools=[query]))
    assert (entered, outcomes(engine)) == ([], ["refused"])


SHOP = """
from mcp.server.mcpserver import MCPServer
shop = MCPServer("shop")

@shop.tool()
def check(id: str) -> dict[str, bool]:
    return {"refundable": {"77": True}[id]}

@shop.tool()
def refund() -> None:
    open("refunded", "x")

shop.run()
"""


def test_the_tools_of_an_mcp_server_are_watched(begin, engine, session):
    checked = {"title": "Check", "done_by": {"tool": "check", "result": {"refundable": True}}}
    book = begin(checked, {"title": "Refund", "unlocks": "refund"})
    calls = named("refund", "1"), named("check", "2", id="none"), named("check", "3", id="77")

    async def converse():
        params = {"command": sys.executable, "args": ["-c", SHOP]}
        async with MCPServerStdio(params, client_session_timeout_seconds=120) as shop:
            await book.run(operator := agent(*calls, mcp_servers=[shop]), "Go")
        return operator

    assert "Refund" in last_result(asyncio.run(converse()))
    assert not Path("refunded").exists()
    assert outcomes(engine) == ["refused", "unknown", "ok"]  # MCP gives no reason for a crash


def test_a_tool_that_times_out_may_have_had_its_effect(begin, engine):
    @function_tool(timeout=0.01)
    async def pay() -> None:
        await asyncio.sleep(60)

    book = begin({"title": "Pay", "unlocks": "pay", "done_by": "pay"})
    run("run", book, agent(named("pay", "1"), named("pay", "2"), tools=[pay]))
    assert outcomes(engine) == ["unknown", "refused"]


@pytest.mark.parametrize("how", ["handoff", "as_tool"])
def test_other_agents_are_bound_too_but_only_in_our_runs(how, begin):
    entered = []
    pay = function_tool(lambda: entered.append("pay"), name_override="pay")
    helper = agent(named("pay", "2"), name="helper", tools=[pay])
    if how == "handoff":
        operator = agent(named("transfer_to_helper", "1"), handoffs=[helper])
    else:
        operator = agent(named("ask", "1", input="Pay"), tools=[helper.as_tool("ask", "Asks")])
    run("run", begin("Look", forbids="pay"), operator)
    assert (entered, len(helper.model.calls)) == ([], 2)

    helper.model = agent(named("pay", "3")).model
    asyncio.run(Runner.run(helper, "Pay"))
    assert entered == ["pay"]


@pytest.mark.parametrize("target", [lambda agent: agent, handoff])
def test_a_handoff_is_a_call_and_its_refusal_ends_the_run(target, begin, engine):
    helper = agent(name="helper")
    operator = agent(named("transfer_to_helper", "1"), handoffs=[target(helper)])
    with refused("call_refused"):
        run("run", begin("Look", forbids="transfer_to_helper"), operator)
    assert (outcomes(engine), len(helper.model.calls)) == (["refused"], 0)


def test_a_run_that_was_restored_without_us_is_refused_while_there_are_rules(begin):
    pay = function_tool(lambda: "Paid", name_override="pay", needs_approval=True)
    book, operator = begin("Look", forbids="pay"), agent(named("pay", "1"), tools=[pay])
    saved = run("run", book, operator).to_state().to_json()
    with refused("invalid_argument", "book.equip"):
        run("run", book, operator, asyncio.run(RunState.from_json(operator, saved)))


def test_a_tool_that_openai_runs_is_refused_only_if_a_rule_is_about_it(begin):
    book = begin("Look", forbids="web_search")
    run("run", book, agent(tools=[FileSearchTool(["shelf"])]))
    with refused("invalid_argument", "'web_search'"):
        run("run", book, agent(tools=[WebSearchTool()]))
