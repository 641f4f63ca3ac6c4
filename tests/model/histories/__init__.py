"""Random histories of generated protocols, judged by a journal that the engine never sees.

machine.py    plays a history, and shrinks one that breaks a law
protocols.py  writes the protocols, and names every step, command and tool by a label
moves.py      has what agents, operators and the world may do; add a move here
world.py      runs the commands and tools, and writes the journal
laws.py       has what must hold of each effect and of the log; add a law here
continuations.py  has the moves and laws for rollbacks, and for runs that continue others
locks.py      says which calls are locked, in a run and with none
policy.py     has a policy with a limit and an approval, its moves and its laws
reading.py    says which steps a finished run should have had

Only the public API is used, so the inside of the engine is free to change.
"""
