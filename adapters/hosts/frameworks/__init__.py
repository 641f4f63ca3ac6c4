"""Agent frameworks. Each gets tools, reminder and stop gate from a public `Session`."""
