"""Where one session's commands are decided: its identity, its plan and its running run."""

from collections.abc import Callable
from dataclasses import dataclass, field

from bythebook.domain import sub_agents
from bythebook.domain.errors import Refused
from bythebook.domain.events import Acknowledged
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import RUN
from bythebook.logs import log
from bythebook.persistence.requests import Request, request
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.guidance import SessionState
from bythebook.runtime import Actor, Runtime

SessionRule = Callable[[UnitOfWork, SessionState, Caller], object]


@dataclass
class Desk:
    runtime: Runtime
    actor: Actor
    session_id: str
    stop_cap: int
    folder: str | None = None  # where commands run; with none, the working folder at start
    sub_agent: tuple[str, ...] = ()  # the names that lead from the main agent to this one
    plan_id: str = field(init=False)

    def __post_init__(self) -> None:
        self.plan_id = plan_id(self.actor.name, self.session_id, *self.sub_agent)

    def situation(self, uow: UnitOfWork) -> SessionState:
        plan = uow.get(PLAN, self.plan_id)
        return SessionState(plan, uow.get(RUN, plan.run_id) if plan.run_id else None)

    def look(self) -> SessionState:
        return self.runtime.repository.view(self.situation)

    def request(self, request_id: str | None, *arguments: object) -> Request | None:
        return request(request_id, self.plan_id, *arguments)

    def command(self, rule: SessionRule, asked: Request | None = None) -> UnitOfWork:
        def decide(uow: UnitOfWork, caller: Caller) -> None:
            now = self.situation(uow)
            rule(uow, now, caller._replace(position=now.plan.run_position or 1))
            if asked and not uow.events:
                uow.record(PLAN, self.plan_id, [Acknowledged(**caller.metadata)])
            if self.sub_agent and uow.events:
                self._join_family(uow, caller)

        try:
            return self.runtime.command(self.actor, decide, asked)
        except Refused as refusal:
            log("refused", session=self.session_id, code=refusal.code)
            raise

    def masked(self, now: SessionState, text: str) -> str:
        """The text without the running run's secrets."""
        return self.runtime.commands.without_secrets(now.run.protocol, text) if now.run else text

    def require_main_agent(self) -> None:
        if self.sub_agent:
            raise Refused(
                "sub_agent",
                "A sub-agent has its own todo list, and leaves runs and the catalog to its parent.",
            )

    def _join_family(self, uow: UnitOfWork, caller: Caller) -> None:
        stream_id = sub_agents.sub_agents_id(self.actor.name, self.session_id)
        known = uow.get(sub_agents.SUB_AGENTS, stream_id)
        uow.record(
            sub_agents.SUB_AGENTS,
            stream_id,
            sub_agents.join(known, self.sub_agent, caller.metadata),
        )
