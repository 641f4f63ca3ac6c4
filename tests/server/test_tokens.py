from support.helpers import refused, sql


def test_a_token_is_found_by_its_secret_which_is_not_stored(engine, reopen, db):
    secret, token = engine.tokens.create("ben", "operator", label="laptop")
    assert reopen().tokens.find(secret) == token
    assert (token.person, token.role, token.created_by) == ("ben", "operator", "ana")
    assert secret[4:] not in repr(sql(db, "SELECT state, free_text FROM bythebook_events"))
    assert engine.tokens.find("btb_" + "0" * 64) is None


def test_revoking_reaches_an_engine_that_has_the_token_cached(engine, reopen):
    secret, token = engine.tokens.create("ben", "agent")
    reopen().tokens.revoke(token.id[:8])
    assert engine.tokens.find(secret) is None


def test_a_token_needs_a_role_that_exists_and_an_auditor_reports_nothing(engine):
    with refused("invalid_argument", "agent, operator, auditor"):
        engine.tokens.create("ben", "admin")
    with refused("invalid_argument", "only reads"):
        engine.tokens.create("ben", "auditor", reports_checks=True)
    assert engine.tokens.list() == []


def test_the_command_line_makes_lists_and_revokes_tokens(cli):
    made = cli("token", "create", "--role", "agent", "--name", "ben", "--checks", "--json")
    assert "ben: agent, reports checks" in cli("token", "list")
    assert "revoked" in cli("token", "revoke", made["id"][:8])
    (listed,) = cli("token", "list", "--json")
    assert listed["revoked_at"]
    assert not {"token", "digest"} & listed.keys()
    assert "`bythebook token list`" in cli("token", "revoke", "ffff", exits=1)


def test_a_token_that_runs_commands_says_so_in_the_list(cli, engine):
    secret = cli("token", "create", "--role", "agent", "--name", "ci", "--commands").split()[0]
    assert engine.tokens.find(secret).runs_commands
    assert "ci: agent, reports checks, runs commands" in cli("token", "list")
