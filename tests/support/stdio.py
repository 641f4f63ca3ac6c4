"""A real MCP client, and the real `bythebook mcp` as its child."""

import os

from mcp import Client, StdioServerParameters
from mcp_types import Implementation

from bythebook.adapters.hosts.mcp.stdio import Callers
from support.helpers import BYTHEBOOK


def connect(*options, name="a-client", **variables):
    server = StdioServerParameters(
        command=BYTHEBOOK, args=["mcp", *options], env=os.environ | variables
    )
    return Client(server, client_info=Implementation(name=name, version="1"))


def connect_in_process(engine, session, name="a-client"):
    """The same server, without the second or two that a process takes to start."""
    return Client(
        Callers(engine, session).server, client_info=Implementation(name=name, version="1")
    )


def text_of(result):
    return "\n".join(part.text for part in result.content)
