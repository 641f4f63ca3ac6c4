"""What is particular to LangChain. The rest is in test_scenarios.py."""

from concurrent.futures import ThreadPoolExecutor
from http.client import IncompleteRead
from json import JSONDecodeError

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ToolRetryMiddleware,
    before_model,
    wrap_tool_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.messages import RemoveMessage, ToolMessage
from langchain_core.tools import StructuredTool, ToolException, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from bythebook.adapters.hosts.frameworks import turnstile
from bythebook.langchain import ByTheBook
from support.drivers.langchain import Model, run
from support.helpers import protocol, refused, statuses
from support.scripted import Script, call, done, finish, start

both_ways = pytest.mark.parametrize("route", ["invoke", "ainvoke"])


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture(autouse=True)
def _protocol(engine):
    engine.catalog.add(protocol("One"))


def agent(source, *moves, also=(), **options):
    model = Model(script=Script(*moves))
    return create_agent(model, middleware=[*also, ByTheBook(source)], **options)


class Answer(BaseModel):
    text: str


@both_ways
def test_structured_output_goes_by_the_gate(route, engine):
    moves = start(), call("Answer", text="early"), done(1), finish(), call("Answer", text="last")
    state = run(route, agent(engine, *moves, response_format=ToolStrategy(Answer)))
    assert state["structured_response"] == Answer(text="last")


def test_a_tool_that_returns_directly_goes_by_the_gate(engine):
    leave = tool("leave", return_direct=True, description="Leave")(lambda: "gone")
    leaving = agent(engine, start(), call("leave"), done(1), finish(), "Done.", tools=[leave])
    assert run("invoke", leaving)["messages"][-1].text == "Done."


@both_ways
def test_the_reminder_returns_when_other_middleware_trims_the_history(route, session):
    @before_model
    def forget(state, runtime):
        if len(state["messages"]) == 6:
            return {"messages": [RemoveMessage(each.id) for each in state["messages"][1:]]}
        return None

    model = Model(script=Script(start(), call("todo", op="read"), done(1), finish(), "Done."))
    run(route, create_agent(model, middleware=[forget, ByTheBook(session)]))
    assert model.script.shown[2].startswith("Go\nPROTOCOL ACTIVE")
    assert model.offered == [each.to_openai() for each in session.tools()]


@both_ways
def test_an_agent_inside_a_tool_is_a_sub_agent(route, engine, session):
    inner = Model(script=Script(start(), "I looked."))
    helper = create_agent(inner, middleware=[ByTheBook(engine)])
    look = tool("look", description="Look")(lambda: str(helper.invoke({"messages": ["Look"]})))
    run(route, agent(engine, start(), call("look"), done(1), finish(), "Done.", tools=[look]))
    assert "protocol" not in [each["function"]["name"] for each in inner.offered]
    assert "PROTOCOL ACTIVE" not in "".join(inner.script.shown)
    assert statuses(session.runs()) == ["done"]


@both_ways
def test_a_sub_agent_is_bound_by_its_parents_locks(route, engine):
    engine.catalog.add(protocol("One", name="Strict", forbids="pay"))
    entered = []
    pay = tool("pay", description="Pay")(lambda: entered.append("pay"))
    helper = agent(engine, call("pay"), "I may not.", tools=[pay])
    ask = tool("ask", description="Ask")(lambda: str(helper.invoke({"messages": ["Pay"]})))
    run(route, agent(engine, start("Strict"), call("ask"), done(1), finish(), "Done.", tools=[ask]))
    assert entered == []
    assert [
        each.outcome for each in engine.audit.calls(engine.runs()[0].id) if each.tool == "pay"
    ] == ["refused"]


@both_ways
def test_a_retry_by_later_middleware_does_not_repeat_a_locked_call(route, engine):
    engine.catalog.add("kind: policy\nname: Once\nrules: [{tool: pay, limit: {max: 1}}]")
    entered = []

    def slow(name):
        def act():
            entered.append(name)
            raise TimeoutError

        return tool(name, description=name)(act)

    model = Model(script=Script(call("pay"), call("pay"), call("look"), "Done."))
    retries = ToolRetryMiddleware(max_retries=1, initial_delay=0)
    tools, middleware = [slow("pay"), slow("look")], [ByTheBook(engine), retries]
    run(route, create_agent(model, tools, middleware=middleware))
    assert entered == ["pay", "look", "look"]


@pytest.mark.parametrize(
    ("cause", "times"),
    [
        (TimeoutError(), 1),
        (IncompleteRead(b"{"), 1),
        (JSONDecodeError("No value", "", 0), 1),
        (OSError("server closed the connection unexpectedly"), 1),
        (KeyError(), 2),
    ],
)
def test_an_error_that_the_tool_handles_itself_is_judged_by_its_cause(engine, cause, times):
    engine.catalog.add("kind: policy\nname: Once\nrules: [{tool: pay, limit: {max: 1}}]")
    entered = []

    def act():
        entered.append("pay")
        raise ToolException("It went wrong.") from cause

    pay = StructuredTool.from_function(act, name="pay", description="Pays", handle_tool_error=True)
    run("invoke", agent(engine, call("pay"), call("pay"), "Done.", tools=[pay]))
    assert len(entered) == times


def test_a_tool_that_returns_a_command_closes_its_step(engine):
    @tool
    def look(runtime: ToolRuntime) -> Command:
        """Looks."""
        seen = ToolMessage('{"clean": true}', tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [seen]})

    step = {"title": "Look", "done_by": {"tool": "look", "result": {"clean": True}}}
    engine.catalog.add(protocol(step, name="Tidy"))
    state = run(
        "invoke", agent(engine, start("Tidy"), call("look"), finish(), "Done.", tools=[look])
    )
    (result,) = [each.text for each in state["messages"] if each.text.startswith('{"clean"')]
    assert "Next:" in result
    assert statuses(engine.runs()) == ["done"]


def test_other_middleware_can_interrupt_our_tools(engine, session):
    review = HumanInTheLoopMiddleware({"todo": True})
    moves = start(), done(1), finish(), "Done."
    reviewed = agent(engine, *moves, also=[review], checkpointer=InMemorySaver())
    assert run("invoke", reviewed)["__interrupt__"]
    assert statuses(session.todo()) == ["pending"]
    run("invoke", reviewed, given=Command(resume={"decisions": [{"type": "approve"}]}))
    assert statuses(session.runs()) == ["done"]


def test_the_user_s_no_holds_although_the_rule_would_no_longer_ask(engine, session):
    engine.catalog.add(
        "kind: policy\nname: Ask\nfacts: {known: {from: look}}\n"
        "rules: [{tool: pay, if: known == null, approval: user}]"
    )
    entered = []
    pay = StructuredTool.from_function(lambda: entered.append(1), name="pay", description="Pays")
    paying = agent(engine, call("pay"), "No.", tools=[pay], checkpointer=InMemorySaver())
    assert run("invoke", paying)["__interrupt__"]
    session.after_tool("look", result=1)
    run("invoke", paying, given=Command(resume={"decisions": [{"type": "reject"}]}))
    assert (entered, engine.audit.calls(session=session.id)[-1].cause) == ([], "rejected")


def test_a_call_replayed_from_a_checkpoint_happens_once(engine, session):
    crashes = [ConnectionError()]

    @wrap_tool_call
    def crash_after_the_commit(request, handler):
        result = handler(request)
        if crashes:
            raise crashes.pop()
        return result

    moves = start(), done(1), finish(), "Done."
    crashing = agent(engine, *moves, also=[crash_after_the_commit], checkpointer=InMemorySaver())
    with pytest.raises(ConnectionError):
        run("invoke", crashing)
    state = crashing.invoke(None, {"configurable": {"thread_id": "chat"}})
    assert state["messages"][2].text.startswith("PROTOCOL STARTED")
    assert statuses(session.runs()) == ["done"]


def test_a_missing_thread_id_and_a_taken_name_are_explained(engine):
    with refused("no_session", "thread_id"):
        agent(engine).invoke({"messages": ["Go"]})
    with refused("tool_name_taken", "'todo'"):
        run("invoke", agent(engine, tools=[tool("todo", description="Mine")(lambda: "")]))


def test_calls_that_arrive_backwards_are_made_in_order(monkeypatch):
    gate, made = turnstile.Turnstile(), []

    def make(number):
        with gate.arrived("response", range(5), number) as wait:
            wait()
            made.append(number)

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(make, reversed(range(5))))
    monkeypatch.setattr(turnstile, "_PATIENCE", 0)
    make(3)  # the calls before it never come
    assert made == [0, 1, 2, 3, 4, 3]


def test_a_strict_schema_makes_the_model_fill_in_everything(engine, session):
    def strictly(name, /, **meant):
        ours = next(each for each in session.tools() if each.name == name)
        declared = StructuredTool(name=name, description="", args_schema=ours.schema)
        schema = convert_to_openai_tool(declared, strict=True)["function"]["parameters"]
        kinds = {key: each.get("anyOf", [each])[0] for key, each in schema["properties"].items()}
        blank = {"string": "", "integer": 0, "boolean": False, "array": [], "object": {}}
        filled = {key: kind.get("enum", [blank[kind["type"]]])[0] for key, kind in kinds.items()}
        assert list(filled) == schema["required"]
        result = session.call(name, filled | meant)
        assert result.ok, result.text

    engine.catalog.add(protocol({"title": "Tag {{ v }}", "outputs": {"x": {}}}, params={"v": {}}))
    strictly("skills", op="load", name="Deploy")
    strictly("protocol", op="start", name="Deploy", params='{"v": "1"}')
    strictly("todo", op="update", index=1, status="done", validation="seen", outputs='{"x": "a"}')
    strictly("protocol", op="finish", report="Tagged")


def test_a_call_is_judged_as_its_function_receives_it(engine, session):
    def voucher(amount: int = 500) -> str:
        """Gives a voucher."""
        given.append(amount)
        return "Given."

    rule = "if: has(args.amount) && args.amount > 100 && !has(args.dry_run), approval: true"
    engine.catalog.add(f"kind: policy\nname: Ask\nrules: [{{tool: voucher, {rule}}}]")
    given, tries = [], [call("voucher", **each) for each in ({}, {"dry_run": True}, {"amount": 5})]
    run("invoke", agent(session, *tries, "Done.", tools=[voucher]))
    assert (given, [hold.args for hold in engine.holds()]) == ([5], [{"amount": 500}])
