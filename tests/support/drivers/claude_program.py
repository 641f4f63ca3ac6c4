"""The real Claude Code, named by $BYTHEBOOK_TEST_CLAUDE, with a scripted Messages API.

Each turn has a new home folder, so it has no history, and nothing of the developer's own.
"""

import json
import os
import subprocess
import tempfile
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support.helpers import BYTHEBOOK

PLUGIN = Path(__file__).parents[3] / "plugins/claude-code"
SERVERS = {"installed": "mcp__bythebook", "plugin": "mcp__plugin_bythebook_bythebook"}


def turn(route, engine, db, conversation, script):
    def respond(asked):
        move = script.move("\n".join(_texts(asked["messages"])))
        if isinstance(move, str):
            return [{"type": "text", "text": move}]
        return [
            {"type": "tool_use", "id": id_, "name": f"{SERVERS[route]}__{tool}", "input": given}
            for tool, given, id_ in move
        ]

    with tempfile.TemporaryDirectory() as home, messages_api(respond) as url:
        env = {name: value for name, value in os.environ.items() if name.startswith("XDG_")} | {
            "ANTHROPIC_API_KEY": "none",
            "ANTHROPIC_BASE_URL": url,
            "BYTHEBOOK_DB": db,
            "BYTHEBOOK_USER": os.environ["BYTHEBOOK_USER"],
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "HOME": home,
            "MCP_CONNECT_TIMEOUT_MS": "60000",  # a busy machine starts the server slowly
            "PATH": f"{Path(BYTHEBOOK).parent}{os.pathsep}{os.defpath}",
        }
        command = [os.environ["BYTHEBOOK_TEST_CLAUDE"], "-p", "Go", "--permission-mode", "default"]
        command += ["--session-id", str(uuid.uuid5(uuid.NAMESPACE_URL, conversation))]
        command += ["--allowedTools", SERVERS[route]]
        if route == "plugin":
            command += ["--plugin-dir", PLUGIN]
        else:
            subprocess.run([BYTHEBOOK, "install", "claude-code"], env=env, check=True)
        subprocess.run(command, env=env, stdin=subprocess.DEVNULL, check=True, timeout=300)


@contextmanager
def messages_api(respond):
    """`respond` makes the blocks of the answer to a request."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            blocks = respond(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            for kind, fields in _stream(blocks):
                data = json.dumps({"type": kind, **fields})
                self.wfile.write(f"event: {kind}\ndata: {data}\n\n".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _stream(blocks):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": uuid.uuid4().hex, "role": "assistant", "content": [], "usage": usage}
    yield "message_start", {"message": message | {"type": "message", "model": "scripted"}}
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            arguments = json.dumps(block["input"])
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": arguments}
        yield "content_block_start", {"index": index, "content_block": block | empty}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    reason = "end_turn" if blocks[-1]["type"] == "text" else "tool_use"
    yield "message_delta", {"delta": {"stop_reason": reason}, "usage": usage}
    yield "message_stop", {}


def _texts(content):
    if isinstance(content, str):
        yield content
    for part in content if isinstance(content, list) else ():
        yield from _texts(part.get("content") or part.get("text"))
