"""DBOS: a workflow that is called directly, with no queue.

Its ping on every use of a pooled connection is turned off, as no other contender pays for one.
"""

import uuid

from dbos import DBOS, SetWorkflowID


class Dbos:
    def __init__(self, url):
        @DBOS.step()
        def step():
            self.work()

        @DBOS.workflow()
        def workflow(steps):
            for _ in range(steps):
                step()

        self.workflow = workflow
        settings = {
            "name": "bench",
            "system_database_url": url,
            "sys_db_pool_size": 4,
            "db_engine_kwargs": {"pool_pre_ping": False},
            "application_version": "1",
            "executor_id": uuid.uuid4().hex,  # or it would recover the other clients' runs
            "enable_otlp": False,
            "log_level": "ERROR",
        }
        DBOS(config=settings)
        DBOS.launch()

    def run(self, steps, work):
        self.work, run = work, str(uuid.uuid4())
        with SetWorkflowID(run):
            self.workflow(steps)
        return run

    def steps_done(self, run):
        return len(DBOS.list_workflow_steps(run))

    def close(self):
        DBOS.destroy()
