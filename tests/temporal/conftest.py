import asyncio
import threading
import uuid

import pytest

from bythebook import Clock, Engine
from bythebook.adapters.temporal import Worker, connection, workflow
from support.helpers import protocol

NEVER = 3600


@pytest.fixture
def clock():
    """Temporal's time is real, so ours is too."""
    return Clock()


class Queue:
    """A task queue of the test's own, with workers that run in a thread of this process."""

    def __init__(self, db, engine):
        self.name = uuid.uuid4().hex
        self._db, self._engine = db, engine
        self._workers = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self.client = self.call(connection.connect())

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    def worker(self, db=None, **options):
        async def start():
            return await Worker(engine, self.client, queue=self.name, **options).__aenter__()

        engine = Engine(db or self._db, user=f"worker{len(self._workers) + 1}", channel="temporal")
        self._workers.append((self.call(start()), engine))
        return self._workers[-1][0]

    def stop(self, worker, now=False, then=lambda: None):
        """Returns once it has stopped. `then` is called while it is stopping."""

        async def stop():
            worker.stop(now=now)
            then()
            await worker.__aexit__()

        self.call(stop())

    def start(self, *steps, params=None, declared=None, silence=20, sleep=NEVER, **fields):
        """Unless a test says so, only a wake-up can end a sleep."""
        name = uuid.uuid4().hex
        self._engine.catalog.add(protocol(*steps, name=name, params=declared or {}, **fields))
        run = self._engine.session(name).start(name, params)
        self.call(workflow.send(self.client, workflow.Order(run.id, silence, sleep), self.name))
        return run.id

    def handle(self, run_id):
        return self.client.get_workflow_handle(workflow.ID_PREFIX + run_id)

    def asleep_on(self, run_id):
        return self.call(self.handle(run_id).query(workflow.RunWorkflow.asleep_on))

    def ended(self, run_id):
        """The run, once its workflow has completed."""
        self.call(self.handle(run_id).result())
        return self._engine.run(run_id)

    def close(self):
        for worker, engine in self._workers:
            self.stop(worker, now=True)
            engine.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


@pytest.fixture
def queue(temporal, db, engine):
    made = Queue(db, engine)
    yield made
    made.close()
