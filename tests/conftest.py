import gc
import json
import os
import signal
import tempfile

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from bythebook import Engine
from bythebook.adapters.cli.root import bythebook
from bythebook.testing import ManualClock, sandbox  # noqa: F401 (it is a fixture)
from support import remotely
from support.faults import Faults
from support.postgres import Postgres
from support.released import unpack_release
from support.stores import in_memory, needs_no_postgres
from support.temporal import Temporal

settings.register_profile(
    "ci", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("ci")

# A shell's background job ignores Ctrl-C, and so would the commands that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # and likewise under nohup

# The hosts' libraries are huge, and the garbage collector would go through them again and again.
gc.set_threshold(50_000)


def pytest_configure():
    if folder := in_memory():
        os.environ.setdefault("TMPDIR", str(folder))
        tempfile.tempdir = None  # it has already looked


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if isinstance(collector, pytest.Module | pytest.Class) and report.passed and not report.result:
        report.outcome, report.longrepr = "failed", f"{collector.nodeid} has no test that runs."
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items[:] = [it for it in items if not (needs_no_postgres(it) or remotely.needs_no_server(it))]
    for item in items:
        remotely.expect_differences(item)
        if remotely.is_slow(item):
            item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    with remotely.skipping_what_needs_the_database(item):
        return (yield)


pytest_runtest_setup = pytest_runtest_call


def pytest_collection_finish():
    gc.freeze()


def pytest_xdist_auto_num_workers():
    """Many tests wait for another process, so it takes two workers to keep a core busy."""
    return min(os.cpu_count() * 2, 8)


@pytest.fixture(autouse=True)
def _own_surroundings(tmp_path, monkeypatch):
    """Each test has its own working folder, and cannot reach the developer's own store."""
    for name in list(os.environ):
        if name.startswith(("BYTHEBOOK_", "CLAUDE", "TEMPORAL_")) and not name.startswith(
            ("BYTHEBOOK_TEST", "BYTHEBOOK_SHARED")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("BYTHEBOOK_USER", "ana")
    for name in ("CLAUDE_CONFIG_DIR", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def released(request, tmp_path_factory):
    """A folder from which `import bythebook` gives 0.1.0, or the release that a test asks for."""
    return unpack_release(tmp_path_factory.mktemp("released"), getattr(request, "param", "0.1.0"))


@pytest.fixture(scope="session")
def temporal_server():
    with Temporal() as server:
        yield server


@pytest.fixture
def temporal(temporal_server, monkeypatch):
    """Points the environment at a Temporal server of the tests' own."""
    for name, value in temporal_server.environment.items():
        monkeypatch.setenv(name, value)
    return temporal_server


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    """An empty store. support/stores.py says which tests get each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    return request.getfixturevalue("postgres").new_store()


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def faults():
    """Ask for it before `engine`, so that the engine is opened under it."""
    with Faults().installed() as installed:
        yield installed


@pytest.fixture(scope="session")
def listening(tmp_path_factory):
    """A server, which each test switches to its own store."""
    from support.server import Served  # it is slow to import

    with Engine(tmp_path_factory.mktemp("idle") / "store.db") as idle, Served(idle) as served:
        yield served


@pytest.fixture(params=["local", "remote"], ids=[pytest.HIDDEN_PARAM, "remote"])
def place(request, db, clock, monkeypatch):
    """Where an engine is opened: on the store, and then on a server in front of it."""
    if request.param == "local":
        yield db
        return
    monkeypatch.setenv("BYTHEBOOK_TOKEN", "anybody")
    with remotely.serving(request.getfixturevalue("listening"), db, clock) as url:
        yield url


@pytest.fixture
def strongest(place, db):
    """The best evidence that a command or a check can give there."""
    return "proven" if place == db else "reported"


@pytest.fixture
def reopen(place, clock):
    """Opens another engine on the same store, as after a restart."""
    engines = []

    def open_engine(**options):
        engines.append(Engine(place, **{"clock": clock} | options))
        return engines[-1]

    yield open_engine
    for engine in engines:
        engine.close()


@pytest.fixture
def engine(reopen):
    return reopen()


@pytest.fixture
def session(engine):
    return engine.session("chat")


@pytest.fixture
def cli(place, monkeypatch):
    """Runs a command in this process, checks its exit code and returns what it printed."""
    monkeypatch.setenv("BYTHEBOOK_DB", place)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}

    def run(*arguments, exits=0, input=None):
        result = CliRunner().invoke(
            bythebook, list(map(str, arguments)), input, catch_exceptions=False
        )
        assert result.exit_code == exits, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)
