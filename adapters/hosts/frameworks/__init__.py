"""Agent frameworks. Each gets tools, reminder, stop gate and identity from a public `Session`."""
