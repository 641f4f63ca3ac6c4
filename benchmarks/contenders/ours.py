"""bythebook as it ships, through its public API. Each run is in a new session."""

import uuid
from tempfile import gettempdir

from measuring import NOTE, protocol

from bythebook import Engine


class ByTheBook:
    def __init__(self, db):
        self.engine = Engine(db, user="bench")
        self.added = set()

    def run(self, steps, work):
        name = f"{steps} steps"
        if name not in self.added:
            self.added.add(self.engine.catalog.add(protocol(name, steps)).name)
        # In a git repository a run would also look at its checkout twice, which no peer does.
        session = self.engine.session(uuid.uuid4().hex, folder=gettempdir())
        run = session.start(name)
        for index in range(1, steps + 1):
            work()
            session.update(index, "done", NOTE)
        session.finish(NOTE)
        return run.id

    def steps_done(self, run):
        return sum(step.status == "done" for step in self.engine.run(run).steps)

    def close(self):
        self.engine.close()
