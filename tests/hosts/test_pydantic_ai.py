"""What is particular to pydantic-ai. The rest is in test_scenarios.py."""

import asyncio
import json
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise
from uuid import UUID, uuid4

import httpx2
import pytest
from anthropic import AsyncAnthropic
from pydantic import BaseModel, Field, SecretStr
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    ExternalToolset,
    Tool,
    ToolDefinition,
    UnexpectedModelBehavior,
    capture_run_messages,
)
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from bythebook.pydantic_ai import ByTheBook, GateWarning
from support.drivers import ROUTES
from support.drivers.pydantic_ai import model, run
from support.helpers import protocol, statuses, topics
from support.scripted import Script, call, done, finish, start

pytestmark = pytest.mark.filterwarnings("error:The stop gate could not hold")


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture(autouse=True)
def _protocol(engine):
    engine.catalog.add(protocol("One"))


def agent(source, *moves, **options):
    return Agent(model(Script(*moves)), capabilities=[ByTheBook(source)], **options)


class Answer(BaseModel):
    text: str


@pytest.mark.parametrize("route", ROUTES["pydantic_ai"])
def test_structured_output_goes_by_the_gate(route, session):
    early, last = call("final_result", text="early"), call("final_result", text="last")
    typed = agent(session, start(), early, done(1), finish(), last, output_type=Answer)
    assert run(route, typed) == Answer(text="last")


def test_run_stream_is_held_by_the_agents_own_plan(session):
    planning = agent(session, call("todo", op="set", tasks=["Look"]), "Bye.", done(1), "Done.")
    assert run("run_stream", planning) == "Done."


def test_run_stream_warns_when_one_response_both_answers_and_starts_a_run(session):
    with pytest.warns(GateWarning, match="session 'chat'.*run_stream_events"):
        run("run_stream", agent(session, ["I will start.", start()], end_strategy="exhaustive"))
    assert session.status()


def test_a_run_that_is_not_streamed_makes_no_streamed_request(session):
    cannot_stream = FunctionModel(lambda *_: ModelResponse([TextPart("Hello.")]))
    assert run("run", Agent(cannot_stream, capabilities=[ByTheBook(session)])) == "Hello."


def test_the_reminder_is_kept_and_the_history_names_the_session(engine):
    asking = agent(engine, start(), call("protocol", op="ask", question="Now?"), "Now?")
    first = asyncio.run(asking.run("Go", user_id="omar"))
    assert b"PROTOCOL ACTIVE" in first.all_messages_json()
    history = [*first.all_messages(), ModelRequest.user_text_prompt("Yes")]  # as a UI sends it
    ending = agent(engine, done(1), finish(), "Done.")
    run("run", ending, None, message_history=history, user_id="omar")
    assert engine.session(first.conversation_id, user="omar").runs()[0].status == "done"


@pytest.mark.parametrize("order", [1, -1], ids=["before ours", "after ours"])
def test_the_reminder_returns_when_a_processor_trims_the_history(order, session):
    script = Script(start(), call("todo", op="read"), done(1), finish(), "Done.")
    trimmed = []

    def forget(messages):
        if len(script.shown) != 2 or trimmed:
            return messages
        trimmed.append(True)
        return [messages[0], *messages[-2:]]

    run(
        "run",
        Agent(model(script), capabilities=[ProcessHistory(forget), ByTheBook(session)][::order]),
    )
    assert "PROTOCOL STARTED" not in script.shown[2]
    assert script.shown[2].count("PROTOCOL ACTIVE") == 1


@pytest.mark.filterwarnings("ignore:Capability .* looks like a framework frame")
def test_a_step_may_mention_the_tags_that_the_library_reserves(engine, session):
    engine.catalog.add(protocol("Fill in <system>", name="Tags"))
    script = Script(start("Tags"), "No.", done(1), finish(), "Done.")
    assert run("run", Agent(model(script), capabilities=[ByTheBook(session)])) == "Done."
    assert "Fill in <system>" in script.after("No.")


def test_resuming_after_our_own_message_is_no_reply_from_the_user(session):
    session.start("Deploy")
    failing = agent(session, call("protocol", op="ask", question="Now?"))
    with capture_run_messages() as history, pytest.raises(AssertionError, match="went on"):
        run("run", failing)
    assert isinstance(history[-1].parts[-1], UserPromptPart)
    run("run", agent(session, "Now?"), None, message_history=history)
    assert session.status().holds


def test_anthropic_is_sent_an_unchanged_beginning(engine, session, monkeypatch):
    """The library adds to the system prompt for some kinds of part, which only the wire shows."""
    engine.catalog.add(protocol("One", name="Strict", forbids="pay"))
    script = Script(start("Strict"), "No.", call("pay"), done(1), finish(), "Done.")

    def respond(request):
        asked = json.loads(request.content)
        move = script.move("", [asked["system"], asked["tools"], *asked["messages"]])
        if isinstance(move, str):
            block = {"type": "text", "text": move}
        else:
            block = dict(zip(("name", "input", "id"), *move, strict=True), type="tool_use")
        usage = {"input_tokens": 1, "output_tokens": 1}
        return httpx2.Response(200, json={"id": "m", "content": [block], "usage": usage})

    monkeypatch.setattr("pydantic_ai.models.ALLOW_MODEL_REQUESTS", True)
    transport = httpx2.AsyncClient(transport=httpx2.MockTransport(respond))
    provider = AnthropicProvider(
        anthropic_client=AsyncAnthropic(api_key="-", http_client=transport)
    )
    claude = AnthropicModel("claude-sonnet-5-5", provider=provider, settings={"max_tokens": 100})
    pay = Tool(lambda: "Paid.", name="pay")
    run(
        "run",
        Agent(claude, instructions="Be brief.", tools=[pay], capabilities=[ByTheBook(session)]),
    )
    assert script.is_over
    assert all(later[: len(each)] == each for each, later in pairwise(script.requests))


def test_patterns_match_the_fields_of_models(engine, session):
    def echo(answer: Answer) -> Answer:
        return answer

    pattern = {"tool": "echo", "args": {"text": "hi"}, "result": {"text": "hi"}}
    engine.catalog.add(protocol({"title": "Greet", "done_by": pattern}, name="Greet"))
    run(
        "run",
        agent(session, start("Greet"), call("echo", text="hi"), finish(), "Done.", tools=[echo]),
    )
    assert statuses(session.runs()) == ["done"]


def test_an_approval_is_of_the_values_that_a_model_holds(engine, session):
    class Payment(BaseModel):
        amount: Decimal
        account: SecretStr
        memo: str = Field("", exclude=True)
        tags: set[str] = Field(default_factory=set)
        key: UUID = Field(default_factory=uuid4)

    def pay(payment: Payment) -> None:
        paid.append(payment.account.get_secret_value() + payment.memo)

    rule = "{tool: pay, require: args.amount + size(args.tags) <= 50, approval: true}"
    engine.catalog.add(f"kind: policy\nname: Ask\nrules: [{rule}]")
    paid, asked = [], {"amount": 9.5, "account": "A"}
    run("run", agent(session, call("pay", **asked), "It waits.", tools=[pay]))
    engine.answer(engine.holds()[0].id, "approve", by="ben")
    tries = [call("pay", **asked | other) for other in ({"account": "B"}, {"memo": "!"}, {})]
    run("run", agent(session, *tries, "Paid.", tools=[pay]))
    assert paid == ["A"]


def test_a_pause_for_a_deferred_tool_is_neither_a_stop_nor_a_new_turn(engine, db):
    deploy = call("deploy")
    pausing = agent(
        lambda ctx: engine.session(ctx.deps, stop_cap=1),
        *(start(), "No.", deploy, "No!"),
        tools=[Tool(lambda: "deployed", name="deploy", requires_approval=True)],
        output_type=[str, DeferredToolRequests],
    )
    paused = asyncio.run(pausing.run("Go", deps="ticket-7"))
    assert "LeftOpen" not in topics(db)
    approved = DeferredToolResults(approvals={deploy.id: True})
    resumed = {"message_history": paused.all_messages(), "deferred_tool_results": approved}
    assert run("run", pausing, None, deps="ticket-7", **resumed) == "No!"
    assert "LeftOpen" in topics(db, engine.session("ticket-7").status().id)


def test_a_path_in_place_of_an_engine_is_explained():
    with pytest.raises(TypeError, match=r"pass Engine\(db\)"):
        ByTheBook("store.db")


@pytest.mark.parametrize("route", ["run", "run_stream"])
def test_an_external_tool_is_judged_before_it_is_handed_over_and_its_result_counts(route, engine):
    pay = {"title": "Pay", "unlocks": "pay", "done_by": {"tool": "pay", "result": {"paid": True}}}
    engine.catalog.add(protocol("Look", pay, name="Pay"))
    (session := engine.session("chat", stop_cap=0, watched=True)).start("Pay")
    script = Script(early := call("pay"), done(1), asked := call("pay"), "Paid.")
    options = {"toolsets": [ExternalToolset([ToolDefinition(name="pay")])]}
    options |= {"output_type": [str, DeferredToolRequests], "capabilities": [ByTheBook(session)]}
    clerk = Agent(model(script), **options)
    with capture_run_messages() as history:
        assert [each.tool_call_id for each in run(route, clerk).calls] == [asked.id]
    assert "Refused" in script.after(early)
    results = DeferredToolResults(calls={asked.id: {"paid": True}})
    run(route, clerk, None, message_history=history, deferred_tool_results=results)
    assert statuses(session.todo()) == ["done", "done"]


@pytest.mark.parametrize("route", ["run", "run_stream"])
def test_an_output_function_is_a_call_like_any_other(route, engine):
    engine.catalog.add("kind: policy\nname: Small\nrules: [{tool: pay, require: args.amount < 9}]")
    paid = []

    def pay(amount: int, to: str = "ben") -> str:
        paid.append(amount)
        return "Paid."

    script = Script(call("final_result", amount=99), call("final_result", amount=5))
    clerk = Agent(model(script), output_type=pay, capabilities=[ByTheBook(engine)])
    with suppress(UnexpectedModelBehavior):  # a stream cannot go back to the model
        run(route, clerk)
    assert paid == ([5] if route == "run" else [])
