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
    with refused("invalid_argument", "does no work"):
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
    cli("token", "create", "--role", "agent", "--name", "ci", "--commands")
    assert engine.tokens.list()[0].runs_commands
    assert "ci: agent, reports checks, runs commands" in cli("token", "list")


def test_a_token_lives_for_90_days_unless_its_maker_says_otherwise(cli, server, engine, clock):
    def made(*options):
        token = cli("token", "create", "--role", "agent", "--name", "ci", *options, "--json")
        return next(each for each in engine.tokens.list() if each.id == token["id"])

    usual, short, lasting = made(), made("--expires", "30d"), made("--expires", "never")
    assert [(t.expires_at - t.created_at).days for t in (usual, short)] == [90, 30]
    assert lasting.expires_at is None
    assert "more than 0" in cli(
        "token", "create", "--role", "agent", "--name", "a", "--expires", "0d", exits=1
    )

    agent = server.remote()
    agent.session("chat").set_plan(["One"])
    clock.advance(90 * 86_400)
    with refused("unauthorized", "has expired"):
        agent.session("chat").update(1, "done", "seen")
    assert engine.session("chat").todo()[0].status == "pending"
