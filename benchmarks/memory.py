"""The most memory that one process needs while it serves 100,000 sessions."""

import resource

from measuring import NOTE, protocol

from bythebook import Engine
from support.postgres import Postgres

SESSIONS = 100_000

with Postgres() as server, Engine(server.url(), user="bench") as engine:
    engine.catalog.add(protocol("Ten steps", 10))
    for number in range(1, SESSIONS + 1):
        session = engine.session(f"session {number}")
        session.start("Ten steps")
        session.update(1, "done", NOTE)
        assert session.reminder()
        if number in (SESSIONS // 100, SESSIONS // 10, SESSIONS):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"After {number:,} sessions, each with a run open: {peak:.0f} MB", flush=True)
