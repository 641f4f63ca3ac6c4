"""The MCP server that is guarded. What its tools really do goes to the journal.

It uses no library, so that it is back at once after a kill.
"""

import json
import sys

from chaos import journal

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("spend", "wire")]


def initialize(params):
    about = {"serverInfo": {"name": "till", "version": "1"}, "capabilities": {"tools": {}}}
    return about | {"protocolVersion": params["protocolVersion"]}


def call(params):
    told, args = params["_meta"], params.get("arguments") or {}
    if told["ok"]:
        journal.spring_trap("till-before")
        journal.note(told["job"], params["name"], *args.values())
        journal.spring_trap("till-after")
    said = {"type": "text", "text": "Done" if told["ok"] else "Declined"}
    return {"content": [said], "isError": not told["ok"]}


METHODS = {"initialize": initialize, "tools/list": lambda _: {"tools": TOOLS}, "tools/call": call}

if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            method, unknown = METHODS.get(request["method"]), {"code": -32601, "message": "Unknown"}
            reply = {"result": method(request.get("params"))} if method else {"error": unknown}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
