"""Every test that takes `engine`, `session`, `reopen`, `cli` or `hook` runs again through a server.

A twin that is refused with `needs_database` is skipped, and says so. Any other that cannot run is
listed here with its reason, by the beginning of its id.
"""

from contextlib import contextmanager
from unittest import mock
from urllib.parse import unquote

import pytest

from bythebook import Engine

LOCAL_ONLY = {
    "It is about the store itself, which a client never sees": """
        store/ faults/ release/
        audit/test_copy_and_rebuild.py
        audit/test_verify.py::test_an_edited_
        audit/test_verify.py::test_a_write_during_a_verify
        hosts/hooks/test_locks.py::test_known_locks_hold_while_the_store_is_away
    """,
    "It starts servers or workers of its own": """
        server/ temporal/
        control/test_endings.py::test_stopping_the_team_server
        long_work/test_processes.py
        hosts/test_mcp_guard.py::test_an_agent_cannot_
        hosts/test_mcp_guard.py::test_the_guard_takes_over
        hosts/test_mcp_guard.py::test_a_guard_watches_only
    """,
    "It is about this machine's settings, programs or imports": """
        hosts/hooks/test_install.py hosts/hooks/test_hook_process.py hosts/test_programs.py
    """,
    "The `client` fixture there gives each test its remote twin, with a real token": "flow/",
    "It uses no store": "simulation/test_transcripts.py",
    "A server does not offer it": "long_work/test_offers.py catalog/test_sync.py",
    "It tampers behind a cache, and a new client does not empty the server's": """
        audit/test_verify.py::test_a_break_is_named
        audit/test_verify.py::test_an_edit_in_plain_sql
    """,
    "It names the channel, which through a server is always http": """
        audit/test_commands.py::test_log_names_the_version
        audit/test_commands.py::test_erase_must_be_meant
        audit/test_export.py::test_a_report_answers
        audit/test_log.py::test_the_log_tells_who
        catalog/test_catalog_cli.py::test_versions_can_be_read_back
        catalog/test_entries.py::test_changed_content_is_a_new_version
        catalog/test_proposals.py::test_a_proposal_is_nothing_until
        cli/test_run_commands.py::test_with_no_terminal
        control/test_holds.py::test_an_approval_outlives_a_restart
    """,
    "A server reads no file of the caller's, and has none of its secrets": """
        control/test_checks.py::test_a_secret_comes_from_the_environment
        long_work/test_replanning.py::test_a_readable_artifact
    """,
    "It adds a document that no text can give, and a server is sent text": """
        runs/test_runs.py::test_a_protocol_with_no_steps
    """,
    "A server lists the holds that opened together on a step by their ids, which are random": """
        control/test_holds.py::test_guidance_leaves_each_kind
    """,
    "A server does not say what is wrong with its store": """
        audit/test_commands.py::test_a_run_log_that_cannot_be_read
        audit/test_commands.py::test_verify_exits_1
        audit/test_erase.py::test_a_reader_that_pins
    """,
}
# These start a host or a process, which CI has no time to do twice. `make soak` runs their twins.
SLOW = """
    hosts/test_scenarios.py hosts/test_framework_locks.py hosts/test_history.py hosts/test_mcp
    hosts/hooks/test_relay.py hosts/hooks/test_identity.py
    hosts/hooks/test_locks.py::test_a_guard_does_not_judge_again
    audit/test_events.py::test_the_example_projection cli/test_stumbles.py::test_a_closed_pipe
"""
# These should hold through a server, and do not. Their twins run, and must fail.
DIFFERENCES = {}


def beginnings(names):
    return tuple(f"tests/{name}" for name in names.split())


def is_remote(item):
    return hasattr(item, "callspec") and item.callspec.params.get("place") == "remote"


def needs_no_server(item):
    """Whether this is a remote twin that cannot run, or that repeats the one on SQLite."""
    return is_remote(item) and (
        item.callspec.params.get("db") == "postgres"
        or item.nodeid.startswith(beginnings(" ".join(LOCAL_ONLY.values())))
    )


def is_slow(item):
    return is_remote(item) and item.nodeid.startswith(beginnings(SLOW))


def expect_differences(item):
    for why, names in DIFFERENCES.items():
        if is_remote(item) and item.nodeid.startswith(beginnings(names)):
            item.add_marker(pytest.mark.xfail(reason=why))


@contextmanager
def skipping_what_needs_the_database(item):
    try:
        yield
    except Exception as error:
        if is_remote(item) and "A server does not offer this" in str(error):
            pytest.skip("It needs the database itself.")
        raise


@contextmanager
def serving(server, db, clock):
    """One token stands for everybody's, and is not in the store, whose events tests count."""
    from bythebook.adapters.server.access import Principal  # it is slow to import

    def bearer(headers):
        person = unquote(headers.get("bythebook-user", "ana"))
        return Principal(person, "operator", reports_checks=True, runs_commands=True)

    with Engine(db, clock=clock) as engine:
        access = server.switch(engine).app.state.access
        with mock.patch.object(access, "bearer", bearer):
            yield server.url
