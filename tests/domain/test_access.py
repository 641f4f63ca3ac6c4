"""Tokens, and the policies of roles."""

from hashlib import sha256

import pytest

from bythebook.domain import roles, tokens
from bythebook.domain.documents import Step
from bythebook.domain.roles import NO_ROLES
from bythebook.domain.tokens import Token
from support.rules import ACT, act, after, at, refused


def test_a_token_keeps_a_digest_and_is_revoked_once():
    digest = tokens.digest_of("secret")
    token = after(None, tokens.issue(digest, "bob", "agent", True, "laptop", ACT, life=None))
    assert digest == sha256(b"secret").hexdigest()
    assert token == Token(
        tokens.token_id(digest), digest, "bob", "agent", True, "laptop", "ana", ACT["at"]
    )
    token = after(token, tokens.revoke(token, act("eve", 5)))
    assert token.revoked_at == at(5)
    assert list(tokens.revoke(token, act("eve", 9))) == []


def test_a_token_has_a_known_role_and_an_auditor_only_reads():
    with refused("invalid_argument", "agent, operator, auditor"):
        list(tokens.issue("digest", "bob", "admin", False, "", ACT))
    with refused("invalid_argument", "does no work"):
        list(tokens.issue("digest", "bob", "auditor", True, "", ACT))
    assert after(None, tokens.issue("digest", "bob", "auditor", False, "", ACT)).role == "auditor"


def test_a_policy_is_for_one_role_s_commands():
    known = after(NO_ROLES, roles.set_policy(NO_ROLES, "dba", "deny", ACT))
    known = after(known, roles.set_policy(known, "ops", "allow", ACT))
    policies = [known.policy_for(Step(title="a", run="x", role=r)) for r in ("dba", "ops", "typo")]
    assert policies == ["deny", "allow", "ask"]
    assert known.policy_for(Step(title="a", role="dba")) == "allow"
    assert list(roles.set_policy(known, "dba", "deny", ACT)) == []
    with refused("invalid_argument", "allow, ask, deny"):
        list(roles.set_policy(known, "dba", "never", ACT))


def test_a_token_that_runs_commands_also_reports_checks():
    token = after(None, tokens.issue("digest", "bob", "agent", False, "", ACT, runs_commands=True))
    assert (token.runs_commands, token.reports_checks) == (True, True)


@pytest.mark.parametrize(
    ("role", "weaker"), [("dba", ["allow", "ask"]), ("unknown", ["allow"]), ("ops", [])]
)
def test_a_role_is_weakened_by_any_policy_that_lets_more_through(role, weaker):
    known = roles.Roles({"dba": "deny", "ops": "allow"})
    assert [each for each in roles.RolePolicy if known.is_weakened_by(role, each)] == weaker
