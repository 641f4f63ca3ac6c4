"""The Model Context Protocol: a server for any transport, and its stdio form."""

from bythebook.adapters.hosts.mcp.server import Caller, Identify, named_session, server

__all__ = ["Caller", "Identify", "named_session", "server"]
