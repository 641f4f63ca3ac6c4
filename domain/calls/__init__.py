"""The agent's own tool calls: which are locked, and which close a step."""
