"""The real coding agents. Each talks only to a scripted API on loopback."""
