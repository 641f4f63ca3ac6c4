"""The tools that an agent is given. Each is a thin caller of a session's commands."""
