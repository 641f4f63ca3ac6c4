"""Agent frameworks. Each gets tools, reminder, stop gate and locks from a public `Session`."""
