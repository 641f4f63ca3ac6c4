"""What is particular to the OpenAI Agents SDK. The rest is in test_scenarios.py."""

import asyncio
from dataclasses import replace
from itertools import pairwise

import pytest
from agents import Agent, RunConfig, Runner, RunState, SQLiteSession, function_tool, handoff

from bythebook.openai_agents import ByTheBook, GateWarning
from support.drivers import ROUTES
from support.drivers.openai_agents import model, run
from support.helpers import protocol, refused, statuses, topics
from support.scripted import Script, call, done, finish, start

pytestmark = pytest.mark.filterwarnings("error:The stop gate could not hold")
each_route = pytest.mark.parametrize("route", ROUTES["openai_agents"])


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def book(engine, session):
    engine.catalog.add(protocol("One"))
    return ByTheBook(session)


def agent(*moves, name="Operator", **options):
    return Agent(name, model=model(Script(*moves)), **options)


def reluctant(**options):
    return agent(start(), "No.", done(1), finish(), "Done.", **options)


@each_route
def test_the_history_has_each_item_once(route, book, engine):
    history, operator = SQLiteSession("chat-7"), reluctant(instructions="Be brief.")
    result = run(route, ByTheBook(engine), operator, session=history)
    kept = str(asyncio.run(history.get_items()))
    history.close()
    assert [kept.count(text) for text in ("'Go'", "'No.'")] == [1, 1]
    assert "PROTOCOL ACTIVE" in kept
    assert operator.model.calls[1].system_instructions == "Be brief."
    assert result.context_wrapper.usage.requests == 5
    assert statuses(engine.session("chat-7").runs()) == ["done"]
    assert operator.tools == []


def test_the_reminder_returns_and_stays_when_a_filter_trims_the_history(book):
    def forget_the_start(data):
        first, *rest = data.model_data.input
        return replace(data.model_data, input=[first, *rest[2:]])

    script = Script(start(), call("todo", op="read"), done(1), finish(), "Done.")
    config = RunConfig(call_model_input_filter=forget_the_start)
    run("run", book, Agent("Operator", model=model(script)), run_config=config)
    assert script.shown[1].startswith("\nGo\nPROTOCOL ACTIVE")
    assert all(later[: len(each)] == each for each, later in pairwise(script.requests))


@pytest.mark.parametrize("kept", [{"conversation_id": "c"}, {"auto_previous_response_id": True}])
def test_a_history_on_the_server_is_not_sent_again(kept, book):
    run("run", book, operator := reluctant(), **kept)
    after_the_block = operator.model.calls[2]
    assert [item["role"] for item in after_the_block.input] == ["user"]
    assert after_the_block.conversation_id or after_the_block.previous_response_id == "response_2"


@pytest.mark.parametrize("target", [lambda agent: agent, handoff])
def test_the_run_follows_a_handoff(target, book, session):
    second = agent("No.", done(1), finish(), "Done.", name="second")
    first = agent(start(), call("transfer_to_second"), handoffs=[target(second)])
    second.handoffs.append(first)
    assert run("run", book, first).last_agent.name == "second"
    assert statuses(session.runs()) == ["done"]


def test_an_agent_used_as_a_tool_gets_neither_tools_nor_reminder(book):
    helper = agent("I looked.", name="helper")
    moves = start(), call("look", input="Look"), done(1), finish(), "Done."
    run("run", book, agent(*moves, tools=[helper.as_tool("look", "Look")]))
    assert (helper.model.last_call.tools, helper.model.last_call.system_instructions) == ([], None)


def test_the_last_agent_serves_another_session_and_warns_outside_the_gate(book, engine, session):
    last = run("run", book, agent("Hello.", start(), done(1), finish(), "Done.", "Bye.")).last_agent
    run("run", ByTheBook(lambda context: engine.session(context)), last, context="other")
    assert (session.runs(), statuses(engine.session("other").runs())) == ([], ["done"])
    session.start("Deploy")
    with pytest.warns(GateWarning, match="given to Runner"):
        asyncio.run(Runner.run(last, "Go"))


@pytest.mark.parametrize("restored", ["in memory", "equipped", "bare"])
def test_an_approval_of_the_sdk_is_a_pause_and_the_resumed_run_is_gated(restored, book, db):
    deploy = function_tool(lambda: "deployed", name_override="deploy", needs_approval=True)
    operator = agent(start(), call("deploy"), "No.", done(1), finish(), "Done.", tools=[deploy])
    state = run("run", book, operator).to_state()
    assert "StopBlocked" not in topics(db)
    if restored != "in memory":
        basis = book.equip(operator) if restored == "equipped" else operator
        state = asyncio.run(RunState.from_json(basis, state.to_json()))
    state.approve(*state.get_interruptions())
    if restored == "bare":
        with pytest.warns(GateWarning, match="book.equip"):
            assert run("run", book, operator, state).final_output == "Done."
    else:
        assert run("run", book, operator, state).final_output == "Done."


def test_a_cancelled_stream_ends_and_a_dropped_one_warns(book, session, db):
    session.start("Deploy")

    async def cancel():
        stream = book.run_streamed(agent("No."), "Go")
        async for _ in stream.stream_events():
            stream.cancel("after_turn")
        assert stream.is_complete

    async def drop():
        events = book.run_streamed(agent("No."), "Go").stream_events()
        await anext(events)
        await events.aclose()

    asyncio.run(cancel())
    assert "StopBlocked" not in topics(db)
    with pytest.warns(GateWarning, match="dropped"):
        asyncio.run(drop())


def test_a_missing_session_and_a_taken_name_are_explained(book, engine):
    with refused("no_session", "session="):
        run("run", ByTheBook(engine), agent(), previous_response_id="response_1")
    with refused("tool_name_taken", "'todo'"):
        run("run", book, agent(tools=[function_tool(lambda: "", name_override="todo")]))


def test_a_call_is_judged_as_its_function_receives_it(engine, book):
    def voucher(amount: int = 500) -> str:
        """Gives a voucher."""
        given.append(amount)
        return "Given."

    rule = "if: has(args.amount) && args.amount > 100 && !has(args.dry_run), approval: true"
    engine.catalog.add(f"kind: policy\nname: Ask\nrules: [{{tool: voucher, {rule}}}]")
    given, tries = [], [call("voucher", **each) for each in ({}, {"dry_run": True}, {"amount": 5})]
    run("run", book, agent(*tries, "Done.", tools=[function_tool(voucher, strict_mode=False)]))
    assert (given, [hold.args for hold in engine.holds()]) == ([5], [{"amount": 500}])
