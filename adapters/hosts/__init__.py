"""The programs that run agents. Each gets the tools, the reminder, the stop gate and a session."""
