"""Keeps a table of closed steps up to date from a bythebook store, with `eventsourcing`.

    python examples/projection.py steps.db [--follow]

Each row is written in one transaction with the number of its event, so the program can be
killed at any moment, and misses and repeats nothing when it is started again.
"""

import sys
import threading
from contextlib import closing

from eventsourcing.persistence import Tracking
from eventsourcing.projection import Projection
from eventsourcing.sqlite import SQLiteDatastore, SQLiteTrackingRecorder

from bythebook import Engine
from bythebook.events import FeedEvent, StepClosed, subscribe


class ClosedSteps(SQLiteTrackingRecorder):
    def construct_create_table_statements(self) -> list[str]:
        ours = "CREATE TABLE IF NOT EXISTS closed_steps (run_id, step, status, closed_by)"
        return [*super().construct_create_table_statements(), ours]

    def add(self, run_id: str, closed: StepClosed, tracking: Tracking) -> None:
        with self.datastore.transaction(commit=True) as cursor:
            self._insert_tracking(cursor, tracking)
            row = run_id, closed.step, closed.status.value, closed.by
            cursor.execute("INSERT INTO closed_steps VALUES (?, ?, ?, ?)", row)


class StepsProjection(Projection[ClosedSteps]):
    def process_event(self, item: FeedEvent, tracking: Tracking) -> None:
        match item.event:
            case StepClosed() as closed:
                self.view.add(item.stream_id, closed, tracking)
            case _:
                self.view.insert_tracking(tracking)


def main(path: str, follow: bool) -> None:
    with Engine() as engine, closing(SQLiteDatastore(path)) as datastore:
        view = ClosedSteps(datastore)
        view.create_table()
        projection, seen = StepsProjection(view), view.max_tracking_id("bythebook")
        for item, tracking in subscribe(engine, seen, until=threading.Event() if follow else None):
            projection.process_event(item, tracking)
        print(f"Up to date, at event {view.max_tracking_id('bythebook') or 0}.")


if __name__ == "__main__":
    main(sys.argv[1], "--follow" in sys.argv)
