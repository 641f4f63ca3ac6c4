"""The one judge of the agent's tool calls. Runs and policies only supply it with rules.

`book` gathers what binds a session. `reading` holds a call against that, where the call's data and
files are. `judge` decides on the reading alone, where the store is, so no secret has to travel.
"""
