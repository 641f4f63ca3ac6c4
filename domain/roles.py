"""Which roles may run commands. A store has one set of policies, so every route agrees."""

from enum import StrEnum
from itertools import takewhile
from typing import NamedTuple

from bythebook.domain.documents import Step
from bythebook.domain.errors import Refused
from bythebook.domain.events import Aggregate, Decision, Event, EventMetadata, derived_id


class RolePolicy(StrEnum):
    """From the weakest to the strictest."""

    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


class Roles(NamedTuple):
    policies: dict[str, RolePolicy]

    def policy_for(self, step: Step) -> RolePolicy:
        """A role that has no policy asks, so that a mistyped one cannot grant anything."""
        if step.role is None or step.run is None:
            return RolePolicy.ALLOW
        return self.policies.get(step.role, RolePolicy.ASK)

    def is_weakened_by(self, role: str, policy: str) -> bool:
        weaker = takewhile(lambda each: each != self.policies.get(role, RolePolicy.ASK), RolePolicy)
        return policy in list(weaker)


NO_ROLES = Roles({})
ROLES = Aggregate("Roles", Roles, NO_ROLES)
ROLES_ID = derived_id("roles")


class PolicySet(Event, topic="Roles.PolicySet"):
    """An operator has said whether steps with this role may run commands."""

    role: str
    policy: RolePolicy

    def mutate(self, roles: Roles) -> Roles:
        return Roles({**roles.policies, self.role: self.policy})


def set_policy(roles: Roles, role: str, policy: str, metadata: EventMetadata) -> Decision:
    if policy not in tuple(RolePolicy):
        raise Refused("invalid_argument", f"A role's policy is one of: {', '.join(RolePolicy)}.")
    if roles.policies.get(role) != policy:
        yield PolicySet(**metadata, role=role, policy=RolePolicy(policy))
