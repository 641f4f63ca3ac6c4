"""The example migration, on three real databases, from its approval to the end of its rollback."""

import os
import shutil
from pathlib import Path

import psycopg
import pytest

from support.generated import ROOT
from support.helpers import spawn, wait_until

NAME = "Migrate Postgres databases"
MIGRATION = """
ALTER TABLE prices ADD cents int;
UPDATE prices SET cents = euros * 100;
ALTER TABLE prices DROP euros;
CREATE TABLE migrated ();
"""
VERIFICATION = "DO $$ BEGIN ASSERT NOT EXISTS (SELECT FROM prices WHERE cents IS NULL); END $$"
# The real program, but each restore is noted and then lingers, so that a kill can fall inside it.
PG_RESTORE = """\
#!/bin/bash
{real} "$@" || exit
[[ $1 == --clean ]] || exit 0
basename "${{@: -1}}" .dump >> restores
until test -e go; do sleep 0.02; done
"""


@pytest.fixture
def databases(postgres, monkeypatch):
    """Their names. The second has a price that the migration cannot convert."""
    names = [postgres.new_database().rpartition("/")[2] for _ in range(3)]
    for name, euros in zip(names, ("1.5", "NULL", "3"), strict=True):
        with psycopg.connect(postgres.url(name)) as connection:
            connection.execute("CREATE TABLE prices (id serial PRIMARY KEY, euros numeric)")
            connection.execute(f"INSERT INTO prices (euros) VALUES (10), ({euros})")
    Path("bin").mkdir()
    Path("bin/pg_restore").write_text(PG_RESTORE.format(real=postgres.programs / "pg_restore"))
    Path("bin/pg_restore").chmod(0o755)
    Path("up.sql").write_text(MIGRATION)
    Path("verify.sql").write_text(VERIFICATION)
    monkeypatch.setenv("PATH", f"{Path.cwd()}/bin:{postgres.programs}:{os.environ['PATH']}")
    for variable, value in {"HOST": "127.0.0.1", "PORT": postgres.port, "USER": "postgres"}.items():
        monkeypatch.setenv(f"PG{variable}", str(value))
    yield names
    Path("go").touch()


def contents(postgres, name):
    with psycopg.connect(postgres.url(name)) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        prices = connection.execute("SELECT to_jsonb(prices) FROM prices ORDER BY id")
        return sorted(table for (table,) in tables), [row for (row,) in prices]


def approved(cli, engine, names):
    cli("add", shutil.copy(ROOT / "examples/protocols/migrate-postgres-databases.md", "."))
    params = (f"databases={', '.join(names)}", "migration=up.sql", "verification=verify.sql")
    cli("run", NAME, *(word for param in params for word in ("-p", param)), exits=3)
    (hold,) = engine.holds()
    engine.answer(hold.id, "approve")
    return hold.run_id


def restores():
    return Path("restores").read_text().split() if Path("restores").exists() else []


def test_sound_databases_are_all_migrated(cli, engine, postgres, databases):
    first, _, third = databases
    run_id = approved(cli, engine, [first, third])
    cli("resume", run_id)

    assert (engine.run(run_id).status, engine.run(run_id).rollback) == ("done", None)
    assert [contents(postgres, name)[1][1]["cents"] for name in (first, third)] == [150, 300]
    assert restores() == []


def test_a_failed_verification_restores_them_all_unasked(cli, engine, postgres, databases):
    before = [contents(postgres, name) for name in databases]
    Path("go").touch()
    assert "failed (rolled back)" in cli("resume", approved(cli, engine, databases), exits=1)
    assert [contents(postgres, name) for name in databases] == before


def test_a_rollback_survives_a_kill_and_no_undo_runs_twice(cli, db, engine, postgres, databases):
    first, second, _ = databases
    before = [contents(postgres, name) for name in databases]
    run_id = approved(cli, engine, databases)

    with spawn("resume", run_id, "--db", db) as worker:
        try:
            wait_until(lambda: restores() or worker.poll() is not None)
        finally:
            worker.kill()
    assert restores() == [second]
    assert contents(postgres, first)[0] == ["migrated", "prices"]
    assert (engine.run(run_id).status, engine.run(run_id).rollback) == ("running", "running")

    Path("go").touch()
    assert "interrupted" in cli("resume", run_id, exits=3)
    (hold,) = engine.holds()
    assert (hold.kind, hold.choices) == ("interrupted", ("done", "retry", "fail"))
    assert restores() == [second]
    engine.answer(hold.id, "done")
    cli("resume", run_id, "--wait", 30, exits=1)

    assert (engine.run(run_id).status, engine.run(run_id).rollback) == ("failed", "done")
    assert [contents(postgres, name) for name in databases] == before
    assert restores() == [second, first]

    log = engine.audit.log(run_id)
    titles = {step.step_id: step.text for step in engine.run(run_id).steps}
    assert [titles[entry.step_id] for entry in log if entry.kind == "CommandStarted"][1:] == [
        *(f"Back up {first}", f"Apply the migration to {first}"),
        *(f"Back up {second}", f"Apply the migration to {second}"),
        *(f"Restore {second} from its backup", f"Restore {first} from its backup"),
    ]
    story = iter((entry.kind, titles.get(entry.step_id), entry.refused) for entry in log)
    for told in (
        ("CheckRan", f"Apply the migration to {first}", False),
        ("CommandEnded", f"Apply the migration to {second}", False),
        ("CommandStarted", f"Restore {second} from its backup", False),
        ("HoldOpened", f"Restore {second} from its backup", False),
        ("HoldAnswered", f"Restore {second} from its backup", False),
        ("CheckRan", f"Restore {first} from its backup", False),
    ):
        assert told in story, told  # which reads on from the one before
    kinds = [entry.kind for entry in log]
    assert kinds.index("RollbackBegan") < kinds.index("Failed")
