import uuid
from contextlib import closing

import pytest

from bythebook import Engine, wiring
from support.helpers import sql
from support.pgbouncer import PgBouncer


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    with PgBouncer(postgres) as pooler:
        yield pooler


@pytest.fixture
def owner(postgres):
    """The URL of a store, as the role that made its tables."""
    url = postgres.new_store()
    with Engine(url) as engine:
        engine.runs()
    return url


@pytest.fixture
def appender(owner):
    """The same store, as a role that may only insert into and select from its events."""
    role, ((schema,),) = f"app_{uuid.uuid4().hex}", sql(owner, "SELECT current_schema()")
    sql(
        owner,
        f"""CREATE ROLE {role} LOGIN;
        GRANT USAGE ON SCHEMA {schema} TO {role};
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {role};
        REVOKE UPDATE, DELETE ON bythebook_events FROM {role};
        REVOKE INSERT, UPDATE, DELETE ON bythebook_format FROM {role}""",
    )
    return owner.replace("//postgres@", f"//{role}@")


@pytest.fixture(params=["sqlite", "postgres", "pgbouncer", "appender"])
def any_db(request, tmp_path):
    """An empty store, by each way of reaching one that docs/operations.md supports."""
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    way = request.getfixturevalue(request.param)
    if request.param == "pgbouncer":
        return way.new_database()
    return way.new_store() if request.param == "postgres" else way


@pytest.fixture
def store(any_db):
    with closing(wiring.open_store(any_db, 30)) as opened:
        yield opened
