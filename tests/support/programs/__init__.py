"""The real coding agents. Each talks only to a scripted API on loopback.

Scripts name tools as Claude Code does: Bash, Write, Read and Agent. `refund` is a tool of the MCP
server in `shop`, and any other is ours. Each module puts them in its own program's words.
"""


def server_of(tool):
    return "shop" if tool == "refund" else "bythebook"
