"""Temporal: a workflow of activities, with its worker in the client's process and eager starts.

Local activities would be quicker, but they are not recorded one by one.
"""

import asyncio
import uuid
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker


@workflow.defn
class Steps:
    @workflow.run
    async def run(self, steps: int) -> None:
        for _ in range(steps):
            await workflow.execute_activity("step", start_to_close_timeout=timedelta(minutes=1))


class Temporal:
    def __init__(self, address):
        self.queue = uuid.uuid4().hex
        self.loop = asyncio.Runner()
        self.loop.run(self.connect(address))

    async def connect(self, address):
        self.client = await Client.connect(address)
        self.worker = Worker(
            self.client,
            task_queue=self.queue,
            workflows=[Steps],
            activities=[self.step],
            workflow_runner=UnsandboxedWorkflowRunner(),
        )
        self.working = asyncio.create_task(self.worker.run())

    @activity.defn
    async def step(self) -> None:
        self.work()

    def run(self, steps, work):
        self.work, run = work, str(uuid.uuid4())
        options = {"id": run, "task_queue": self.queue, "request_eager_start": True}
        self.loop.run(self.client.execute_workflow(Steps.run, steps, **options))
        return run

    def steps_done(self, run):
        history = self.loop.run(self.client.get_workflow_handle(run).fetch_history())
        return sum(e.HasField("activity_task_completed_event_attributes") for e in history.events)

    def close(self):
        self.loop.run(self.worker.shutdown())
        self.loop.close()
