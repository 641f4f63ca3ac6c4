"""Gives a reader changed copies of its seeds. A traceback, a hang or runaway memory is a fault."""
