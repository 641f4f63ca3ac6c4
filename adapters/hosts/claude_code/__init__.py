"""Claude Code: its hooks, how they meet its MCP calls, and setting both up.

A hook is a new process each time. `hook` and the modules that it imports at the top must keep to
what Python has loaded anyway, which is why they do without `pathlib` and `typing`.
"""
