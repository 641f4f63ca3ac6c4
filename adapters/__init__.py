"""The outside world: stores, document formats, the shell, the command line and agent hosts."""
