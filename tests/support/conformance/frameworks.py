"""The frameworks' real libraries, each with a scripted model."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from support.conformance import ERRORS, SHAPES, Rig, happen, transfer
from support.scripted import Script, call


def bank():
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("my-bank")
    server.tool("pay")(lambda: transfer())
    return server


def payer(ending="ok", result=SHAPES[0]):
    def pay(to: str = "ben"):
        """Pays somebody."""
        return transfer(ending, result)

    return pay


async def _cancelled_once_it_has_paid(run):
    async def pay(to: str = "ben"):
        """Pays somebody, and is slow to say so."""
        transfer()
        task.cancel()
        await asyncio.sleep(60)

    task = asyncio.ensure_future(run(pay))
    with suppress(asyncio.CancelledError):
        await task


class Framework(Rig):
    """`converse` gives an agent tools and a script, and returns when its turn ends."""

    endings = (*ERRORS, "interrupt")
    asks = "interrupt"

    def play(self, tools, *moves, **more):
        return asyncio.run(self.converse(tools, Script(*moves, "Done."), **more))

    def pay(self, ending="ok", result=SHAPES[0]):
        if ending == "interrupt":
            script = Script(call("pay"), "Done.")
            return asyncio.run(_cancelled_once_it_has_paid(lambda p: self.converse([p], script)))
        return self.play([payer(ending, result)], call("pay", to="ben"))

    def pay_twice_at_once(self):
        self.play([payer()], [call("pay"), call("pay")])

    def insist(self, times):
        script = Script(*(call("pay") for _ in range(times)), "Done.")
        asyncio.run(self.converse([payer()], script, cannot_ask=True))
        return None if script.is_over else len(script.shown)

    def note_the_effects(self, kind, subject, shown):
        if "the contents" in shown if kind == "read" else Path(subject.split()[-1]).exists():
            happen(kind)


class PydanticAi(Framework):
    title = "pydantic-ai"
    endings = (*Framework.endings, "declined")

    def agent(self, tools, script, cannot_ask=False, capabilities=(), **options):
        from pydantic_ai import Agent, DeferredToolRequests
        from pydantic_ai.capabilities import Hooks

        from bythebook.pydantic_ai import ByTheBook
        from support.drivers.pydantic_ai import model

        reporting = Hooks(tool_execute_error=lambda ctx, *, error, **_: f"Error: {error}")
        options.setdefault("output_type", str if cannot_ask else [str, DeferredToolRequests])
        capabilities = [ByTheBook(self.session), reporting, *capabilities]
        return Agent(model(script), tools=tools, capabilities=capabilities, **options)

    async def converse(self, tools, script, **options):
        return await self.agent(tools, script, **options).run("Go")

    def pay(self, ending="ok", result=SHAPES[0]):
        from pydantic_ai import ApprovalRequired, Tool

        def pay(to: str):
            if ending == "declined":
                raise ApprovalRequired
            transfer()
            time.sleep(0.2)

        if ending in ("timeout", "declined"):
            return self.play([Tool(pay, timeout=0.1)], call("pay", to="ben"))
        return super().pay(ending, result)

    def pay_by_mcp(self):
        from pydantic_ai.mcp import MCPToolset

        self.play([], call("pay"), toolsets=[MCPToolset(_as_fastmcp_takes_it())])

    def pay_by_sub_agent(self):
        async def delegate():
            helper = PydanticAi(self.engine, self.db)
            helper.session = self.session.child("helper")
            await helper.converse([payer()], Script(call("pay"), "Done."))

        self.play([delegate], call("delegate"))

    def pay_once_asked(self, agrees):
        from pydantic_ai import DeferredToolResults

        agent = self.agent([payer()], Script(asked := call("pay", to="ben"), "Done."))
        paused = asyncio.run(agent.run("Go"))
        answer = DeferredToolResults(approvals={asked.id: agrees})
        asyncio.run(agent.run(message_history=paused.all_messages(), deferred_tool_results=answer))

    def start_with_a_remote_server(self):
        from pydantic_ai.capabilities import NativeTool
        from pydantic_ai.native_tools import MCPServerTool

        remote = MCPServerTool(id="bank", url="https://bank.invalid/mcp")
        self.play([], capabilities=[NativeTool(remote)])


def _as_fastmcp_takes_it():
    from fastmcp.client.transports import FastMCPTransport

    return FastMCPTransport(bank())


class LangChain(Framework):
    title = "LangChain"
    endings = (*Framework.endings, "declined")

    def agent(self, tools, script, cannot_ask=False, also=()):
        from langchain.agents import create_agent
        from langchain.agents.middleware import ToolRetryMiddleware
        from langgraph.checkpoint.memory import InMemorySaver

        from bythebook.langchain import ByTheBook
        from support.drivers.langchain import Model

        middleware = [*also, ToolRetryMiddleware(max_retries=0), ByTheBook(self.session)]
        saver = None if cannot_ask else InMemorySaver()
        return create_agent(Model(script=script), tools, middleware=middleware, checkpointer=saver)

    async def converse(self, tools, script, **options):
        thread = {"configurable": {"thread_id": "chat"}}
        return await self.agent(tools, script, **options).ainvoke({"messages": ["Go"]}, thread)

    def pay(self, ending="ok", result=SHAPES[0]):
        from langgraph.types import interrupt

        def pay():
            """Pays, if somebody agrees."""
            return interrupt("May I?") and transfer()

        if ending == "interrupt":
            return super().pay(ending)
        # With no event loop. The other situations have one.
        tool = pay if ending == "declined" else payer(ending, result)
        agent = self.agent([tool], Script(call("pay"), "Done."))
        return agent.invoke({"messages": ["Go"]}, {"configurable": {"thread_id": "chat"}})

    def use(self, kind, subject):
        from langchain.agents.middleware import FilesystemFileSearchMiddleware, ShellToolMiddleware

        folder, _, name = subject.rpartition("/")
        moves = {
            "run": [call("terminal", command=subject)],
            "write": [call("terminal", command=f"echo x > {subject}")],
            "read": [
                call(
                    "grep_search",
                    pattern="^the",
                    path=f"/{folder}",
                    include=name,
                    output_mode="content",
                )
            ],
        }[kind]
        shell = ShellToolMiddleware(Path.cwd(), tool_name="terminal")
        also = [shell, FilesystemFileSearchMiddleware(root_path=str(Path.cwd()), use_ripgrep=False)]
        state = self.play([], *moves, also=also, cannot_ask=True)
        self.note_the_effects(kind, subject, str(state["messages"]))

    def pay_by_mcp(self):
        from fastmcp import Client
        from langchain.mcp.tools import as_langchain_tool

        async def converse():
            async with Client(_as_fastmcp_takes_it()) as client:
                tools = [
                    await as_langchain_tool(each, client) for each in await client.list_tools()
                ]
                await self.converse(tools, Script(call("pay"), "Done."))

        asyncio.run(converse())

    def pay_by_sub_agent(self):
        async def delegate():
            """Has a helper do it."""
            helper = self.agent([payer()], Script(call("pay"), "Done."), cannot_ask=True)
            return str(await helper.ainvoke({"messages": ["Pay"]}))

        self.play([delegate], call("delegate"))

    def pay_once_asked(self, agrees):
        from langgraph.types import Command

        agent = self.agent([payer()], Script(call("pay", to="ben"), "Done."))
        thread = {"configurable": {"thread_id": "chat"}}
        (asked,) = agent.invoke({"messages": ["Go"]}, thread)["__interrupt__"]
        assert asked.value["action_requests"][0]["args"] == {"to": "ben"}
        answer = {"decisions": [{"type": "approve" if agrees else "reject"}]}
        agent.invoke(Command(resume=answer), thread)

    def start_with_a_remote_server(self):
        self.play([{"type": "mcp", "server_label": "bank", "server_url": "https://bank.invalid"}])


class OpenAiAgents(Framework):
    title = "OpenAI Agents"

    def agent(self, tools, script, cannot_ask=False, kind=None, **options):
        from agents import Agent, function_tool

        from support.drivers.openai_agents import model

        tools = [
            function_tool(each, strict_mode=False) if callable(each) else each for each in tools
        ]
        return (kind or Agent)("Clerk", model=model(script), tools=tools, **options)

    def run(self, agent, given="Go", **options):
        from bythebook.openai_agents import ByTheBook

        return ByTheBook(self.session).run(agent, given, **options)

    async def converse(self, tools, script, **options):
        return await self.run(self.agent(tools, script, **options))

    def pay(self, ending="ok", result=SHAPES[0]):
        from agents import function_tool

        async def pay(to: str):
            transfer()
            await asyncio.sleep(60)

        if ending == "timeout":
            return self.play([function_tool(pay, timeout=0.2)], call("pay", to="ben"))
        return super().pay(ending, result)

    def in_a_sandbox(self, script):
        from agents import RunConfig
        from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
        from agents.sandbox.capabilities import Filesystem, Shell
        from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClient

        here = {"default_manifest": Manifest(root=str(Path.cwd())), "kind": SandboxAgent}
        agent = self.agent([], script, capabilities=[Shell(), Filesystem()], **here)
        config = RunConfig(sandbox=SandboxRunConfig(client=UnixLocalSandboxClient()))
        asyncio.run(self.run(agent, run_config=config))

    def use(self, kind, subject):
        """Its other tools of these kinds are in test_openai_agents_locks.py."""
        line = {"run": subject, "write": f"echo x > {subject}", "read": f"cat {subject}"}[kind]
        moves = [call("exec_command", cmd=line, login=False)]
        moves += [call("view_image", path=subject)] if kind == "read" else []
        self.in_a_sandbox(script := Script(*moves, "Done."))
        self.note_the_effects(kind, subject, script.shown[-1])

    def run_slowly(self, command, meanwhile):
        class Polling(Script):
            def move(self, shown, request=()):
                if len(self.shown) == 1:
                    meanwhile()
                    poll.arguments["session_id"] = int(shown.partition("session ID ")[2].split()[0])
                return super().move(shown, request)

        slow = call(
            "exec_command", cmd=f"sleep 1 && {command}", login=False, tty=True, yield_time_ms=250
        )
        poll = call("write_stdin", yield_time_ms=20_000)
        self.in_a_sandbox(Polling(slow, poll, "Done."))

    def pay_by_mcp(self):
        import sys

        from agents.mcp import MCPServerStdio

        program = "from support.conformance.frameworks import bank; bank().run()"
        here = {"PYTHONPATH": str(Path(__file__).parents[2])}
        params = {"command": sys.executable, "args": ["-c", program], "env": here}

        async def converse():
            async with MCPServerStdio(params, client_session_timeout_seconds=120) as server:
                await self.converse([], Script(call("pay"), "Done."), mcp_servers=[server])

        asyncio.run(converse())

    def pay_by_sub_agent(self):
        helper = self.agent([payer()], Script(call("pay"), "Done."))
        self.play(
            [helper.as_tool("delegate", "Has a helper do it.")], call("delegate", input="Pay")
        )

    def pay_once_asked(self, agrees):
        agent = self.agent([payer()], Script(call("pay", to="ben"), "Done."))
        saved = asyncio.run(self.run(agent)).to_state()
        (saved.approve if agrees else saved.reject)(*saved.get_interruptions())
        asyncio.run(self.run(agent, saved))

    def start_with_a_remote_server(self):
        from agents import HostedMCPTool

        remote = {"type": "mcp", "server_label": "bank", "server_url": "https://bank.invalid"}
        self.play([HostedMCPTool(remote)])


RIGS = PydanticAi, LangChain, OpenAiAgents
