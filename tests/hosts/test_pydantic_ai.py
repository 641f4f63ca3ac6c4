"""What is particular to pydantic-ai. The rest is in test_scenarios.py."""

import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

from bythebook.pydantic_ai import ByTheBook, GateWarning
from support.drivers import ROUTES
from support.drivers.pydantic_ai import model, run
from support.helpers import protocol, topics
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


def test_the_reminder_is_not_kept_and_the_history_names_the_session(engine):
    asking = agent(engine, start(), call("protocol", op="ask", question="Now?"), "Now?")
    first = asyncio.run(asking.run("Go", user_id="omar"))
    assert b"PROTOCOL ACTIVE" not in first.all_messages_json()
    history = [*first.all_messages(), ModelRequest.user_text_prompt("Yes")]  # as a UI sends it
    ending = agent(engine, done(1), finish(), "Done.")
    run("run", ending, None, message_history=history, user_id="omar")
    assert engine.session(first.conversation_id, user="omar").runs()[0].status == "done"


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
