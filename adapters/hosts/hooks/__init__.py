"""The hooks of coding agents: one core, and a table of how the hosts differ.

A hook is a new process for every tool call. `hook` and the modules that it imports at the top must
keep to what Python has loaded anyway, which is why they do without `pathlib` and `typing`.
"""
