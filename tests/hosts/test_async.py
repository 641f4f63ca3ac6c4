"""The async API, and the tools' definitions for a hand-written loop."""

import asyncio
import threading
from types import SimpleNamespace

import pytest
from openai.types.chat import ChatCompletionFunctionTool
from openai.types.responses import FunctionTool

from bythebook import AsyncEngine, AsyncSession
from bythebook.wiring import run_in_shell
from support.drivers import ROUTES, Host
from support.helpers import protocol, refused, statuses, wait_until
from support.scripted import Script, done, finish, start


def test_a_run_from_start_to_finish(db):
    async def main():
        async with AsyncEngine(db, user="omar") as engine:
            await engine.catalog.add(protocol({"title": "Ship", "approval": True}))
            session = engine.session("chat")
            run = await session.start("Deploy")
            with refused("report_required"):
                await session.finish(" ")
            assert not (await session.call("todo", done(1).arguments)).ok
            (hold,) = await engine.holds()
            await engine.acting_as("ana").answer(hold.id, "approve")
            await session.update(1, "done", validation="I saw it")
            await session.finish("Shipped")
            assert (session.user, await session.child("helper").todo()) == ("omar", [])
            return await engine.run(run.id)

    assert asyncio.run(main()).status == "done"


class TestOnOneStore:
    @pytest.fixture
    def db(self, tmp_path):
        return str(tmp_path / "store.db")

    def test_the_loop_runs_during_a_check_and_cancelling_loses_nothing(self, reopen):
        checking, may_end = threading.Event(), threading.Event()

        def runner(command):
            checking.set()
            assert may_end.wait(30), "the event loop was blocked"
            return run_in_shell(command)

        engine = reopen(runner=runner)
        engine.catalog.add(protocol({"title": "Build", "check": "true"}))
        session = AsyncSession(engine.session("chat"))

        async def main():
            await session.start("Deploy")
            closing = asyncio.create_task(session.update(1, "done", "built", request_id="r1"))
            await asyncio.to_thread(checking.wait, 30)
            closing.cancel()
            await asyncio.wait([closing])
            assert statuses(await session.todo()) == ["pending"]
            may_end.set()
            await asyncio.to_thread(wait_until, lambda: session.sync.todo()[0].status == "done")
            return await session.update(1, "done", "built", request_id="r1")

        assert asyncio.run(main()).status == "done"

    @pytest.mark.parametrize(
        "host", [Host(name, routes[-1]) for name, routes in ROUTES.items()], ids=str
    )
    def test_no_host_calls_a_session_on_its_event_loop(self, host, engine, db):
        """The session is a stand-in with public methods only, as a remote one is."""
        engine.catalog.add(protocol("One"))
        calls = []

        class Watched:
            def __init__(self, id, user=None):
                self.id, self.real = id, engine.session(id, user)

            def watched(self, *witness):
                self.real = self.real.watched(*witness)
                return self

            def __getattr__(self, name):
                assert not name.startswith("_")

                def method(*args, **kwargs):
                    calls.append((name, asyncio._get_running_loop()))
                    return getattr(self.real, name)(*args, **kwargs)

                return method

        script = Script(start(), "No.", [done(1), finish()], "Done.")
        host.turn(SimpleNamespace(session=Watched), db, "chat", script)
        assert {name for name, _ in calls} >= {"new_turn", "reminder", "call", "stop_nudge"}
        assert [name for name, loop in calls if loop] == []

    def test_options_for_an_open_engine_are_not_ignored(self, engine):
        with pytest.raises(TypeError, match="already open"):
            AsyncEngine(engine, user="omar")

    def test_tool_definitions_have_each_providers_shape(self, session):
        for tool in session.tools():
            chat = ChatCompletionFunctionTool.model_validate(tool.to_openai()).function
            responses = FunctionTool.model_validate(tool.to_openai_responses())
            said = {"name": tool.name, "description": tool.description}
            assert tool.to_anthropic() == {**said, "input_schema": tool.schema}
            for each in (chat, responses):
                assert each.model_dump(include={*said}) == said
                assert (each.parameters, bool(each.strict)) == (tool.schema, False)
