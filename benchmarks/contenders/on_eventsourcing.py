"""The eventsourcing library with its own Postgres recorder, and one aggregate for a run."""

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event
from measuring import NOTE
from psycopg.conninfo import conninfo_to_dict


class Run(Aggregate):
    def __init__(self):
        self.notes = []
        self.report = None

    @event("StepClosed")
    def close_step(self, note):
        self.notes.append(note)

    @event("Finished")
    def finish(self, report):
        self.report = report


class Stock:
    """As its tutorial has it: each command gets the aggregate from the repository."""

    def __init__(self, url):
        env = {f"POSTGRES_{key.upper()}": value for key, value in conninfo_to_dict(url).items()}
        env |= {"PERSISTENCE_MODULE": "eventsourcing.postgres", "POSTGRES_PASSWORD": "unused"}
        self.application = Application(env=env)

    def run(self, steps, work):
        run = Run()
        self.application.save(run)
        for _ in range(steps):
            work()
            run = self.current(run)
            run.close_step(NOTE)
            self.application.save(run)
        run = self.current(run)
        run.finish(NOTE)
        self.application.save(run)
        return run.id

    def current(self, run):
        return self.application.repository.get(run.id)

    def steps_done(self, run):
        return len(self.application.repository.get(run).notes)

    def close(self):
        self.application.close()


class KeptInMemory(Stock):
    """Its best case: the caller keeps the aggregate, and never reads."""

    def current(self, run):
        return run
