"""What every command passes through, between a caller and the repository."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from typing import NamedTuple

from bythebook.catalog.finding import UnknownName
from bythebook.clock import Clock
from bythebook.domain.errors import Refused
from bythebook.domain.events import CheckNeeded, EventMetadata
from bythebook.domain.run import execution
from bythebook.domain.run.guards import Caller, Leased, Result
from bythebook.domain.run.state import RUN, ProtocolRun, StepRef
from bythebook.logs import log, may_be_heard
from bythebook.persistence.repository import Repository
from bythebook.persistence.requests import Request
from bythebook.persistence.unit_of_work import CheckMissing, UnitOfWork
from bythebook.runs.commands import Commands
from bythebook.terms import Terms

Rule = Callable[[UnitOfWork, Caller], object]


class Actor(NamedTuple):
    """Who gives a command, and through which channel. It comes from the host, never a model."""

    name: str
    channel: str
    epoch: int | None = None  # of the lease that this actor holds
    cancel: threading.Event | None = None  # ends a check that is being run for this actor


class Runtime:
    def __init__(self, repository: Repository, clock: Clock, commands: Commands) -> None:
        self.repository = repository
        self.clock = clock
        self.commands = commands
        self.opened_at = clock.now()
        self.four_eyes = False
        self.remote = False  # the caller is a server's client
        self.deserted: set[str] = set()  # leases that our own workers left while the store was away

    def under(self, terms: Terms) -> "Runtime":
        other = copy(self)
        other.commands, other.four_eyes = self.commands.under(terms), terms.four_eyes
        other.opened_at, other.remote = terms.opened_at or self.opened_at, True
        return other

    def metadata(self, actor: Actor) -> EventMetadata:
        return EventMetadata(at=self.clock.now(), by=actor.name, via=actor.channel)

    def command(self, actor: Actor, rule: Rule, request: Request | None = None) -> UnitOfWork:
        """Commits what `rule` decides, first fetching whatever facts it asks for."""
        checks: dict[CheckNeeded, Result | None] = {}

        def decide(uow: UnitOfWork) -> None:
            rule(uow, Caller(self.metadata(actor), 1, checks, actor.epoch, self.four_eyes))

        while True:
            try:
                uow = self.repository.transact(decide, request)
            except CheckMissing as need:
                result = self.commands.check(need.run, need.step, actor.cancel)
                checks[CheckNeeded(need.run.id, need.step)] = result
            except UnknownName as unknown:
                raise unknown.with_advice(self.repository) from None
            except Leased as leased:
                if self._holder_lives(leased.run):
                    raise Refused(leased.code, leased.message) from None
                self.end_lease(leased.run, actor)
            else:
                if may_be_heard():
                    _log(uow)
                return uow

    def end_lease(self, run: ProtocolRun, actor: Actor) -> None:
        """Ends the run's lease, and holds the run if a command was left in doubt."""
        assert run.lease
        lease_id, in_doubt = run.lease.id, list(filter(run.in_doubt, run.current))
        survivors = {step: self.commands.survivors([StepRef(run.id, step)]) for step in in_doubt}
        advice = {}
        for step in in_doubt:
            if run.spec(step).check and not run.spec(step).idempotent:
                with suppress(Refused):  # as when a secret is missing: then there is no advice
                    advice[CheckNeeded(run.id, step)] = self.commands.check(run, step, actor.cancel)

        def end(uow: UnitOfWork, caller: Caller) -> None:
            uow.subject, caller = run.id, caller._replace(checks=advice)
            decision = execution.end_lease(uow.get(RUN, run.id), lease_id, survivors, caller)
            uow.record(RUN, run.id, decision)

        self.command(actor, end)
        self.repository.store.heartbeats.forget(lease_id)

    def _holder_lives(self, run: ProtocolRun) -> bool:
        assert run.lease
        dead = run.lease.id in self.deserted or self.commands.processes().is_dead(run.lease.process)
        return not dead and self.repository.store.heartbeats.is_beating(run.lease.id)


def _log(uow: UnitOfWork) -> None:
    run = uow.states.get(uow.subject or "")
    about = (
        {"session": run.session, "run": run.id, "version": run.version}
        if isinstance(run, ProtocolRun)
        else {}
    )
    for stream_id, event in uow.events:
        log(event.TOPIC, logging.INFO, stream=stream_id, **about)
