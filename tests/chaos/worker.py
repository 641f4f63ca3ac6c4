"""One worker process. It plays agent, executor and operator, as a careful user would.

After a kill, its next life reads the journal and sends the unacknowledged command again, with the
same request id.
"""

import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil

from bythebook import Engine, Refused, StoreUnavailable
from chaos import journal

_ANOTHER_WORKER_CAME_FIRST = {"busy", "held", "lease_lost", "run_closed"}


def _step(title, step):
    return {"title": title, "run": f'echo "$BYTHEBOOK_RUN_ID {step}" >> {journal.EFFECTS}'}


PROTOCOLS = {
    "Attended": ["Look", {"title": "Decide", "approval": True}],
    "Unattended": [_step("Charge", "s1"), _step("Ship", "s2")],
}
_COMMANDS = {
    "Attended": ["start", "s1", "approve", "s2", "finish"],
    "Unattended": ["start", "drive"],
}


def work(number, db, timeout):
    acknowledged = [entry for entry in journal.entries(number) if "session" in entry]
    done = {(entry["session"], entry["command"]): entry for entry in acknowledged}
    first = acknowledged[-1]["round"] if acknowledged else 0
    with Engine(db, user="chaos", timeout=timeout) as engine:
        worker = Worker(number, engine)
        for round_ in count(first):
            session, name = f"{number}-{round_}", list(PROTOCOLS)[(number + round_) % 2]
            if (session, "start") not in done and Path(journal.STOP).exists():
                return
            for command in _COMMANDS[name]:
                if (session, command) not in done:
                    run = done.get((session, "start"), {}).get("run")
                    reply = worker.insist(worker.send, engine.session(session), name, command, run)
                    done[session, command] = {"run": run} | reply
                    where = {"round": round_, "session": session, "command": command}
                    journal.note(number, **where, **done[session, command])
                    if command == _COMMANDS[name][-1]:
                        journal.append(journal.FINISHED, b".")
            if round_ % 10 == 0:
                worker.insist(worker.poach)


class Worker:
    def __init__(self, number, engine):
        self._number = number
        self._engine = engine

    def insist(self, call, *arguments):
        while True:
            began = time.monotonic()
            with suppress(StoreUnavailable):
                return call(*arguments)
            drives = call == self.poach or "drive" in arguments  # those are many calls in one
            journal.note(self._number, unavailable=0 if drives else time.monotonic() - began)
            time.sleep(0.1)

    def send(self, session, name, command, run_id):
        words, once = f"{session.id} {command}", {"request_id": command}
        if command == "start":
            return {"run": session.start(name, **once).id}
        if command == "drive":
            self._drive(run_id)
            return {}
        if command == "approve":
            for hold in session.status().holds:  # none, if the last life's answer got through
                self._engine.answer(hold.id, "approve", note=words, request_id=words)
        elif command == "finish":
            session.finish(words, **once)
        else:
            session.update(int(command[1]), "done", words, **once)
        return {"words": words}

    def poach(self):
        """Tries to drive the runs that belong to other workers, so that leases are contested."""
        for run in self._engine.runs(4):
            if (run.name, run.status) == ("Unattended", "running"):
                self._resume(run.id)

    def _drive(self, run_id):
        while not (run := self._resume(run_id)) or run.status == "running":
            for hold in run.holds if run else ():
                self._reconcile(hold)
            time.sleep(0.02)

    def _resume(self, run_id):
        try:
            return self._engine.executor.resume(run_id)
        except Refused as refusal:
            if refusal.code not in _ANOTHER_WORKER_CAME_FIRST:
                raise
            return None

    def _reconcile(self, hold):
        """Waits for an interrupted command to end, and looks whether it took effect."""
        assert hold.kind == "interrupted", hold
        time.sleep(0.3)  # a process that was being started has no environment to know it by yet
        while any(_belongs_to(process, hold.run_id) for process in psutil.process_iter()):
            time.sleep(0.05)
        choice = "done" if journal.effects()[hold.run_id, hold.step_id] else "retry"
        self._engine.answer(hold.id, choice, request_id=hold.id)
        journal.note(self._number, reconciled=choice)


def _belongs_to(process, run_id):
    with suppress(psutil.Error):
        return process.environ().get("BYTHEBOOK_RUN_ID") == run_id
    return False
