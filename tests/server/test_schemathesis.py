"""Requests generated from the OpenAPI document: no 500, and answers are as it describes them."""

import os

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.generation import GenerationMode
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from support.helpers import protocol

EXAMPLES = int(os.environ.get("BYTHEBOOK_TEST_EXAMPLES", 3))  # for each route
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]


@pytest.fixture
def db(postgres):
    """It is the stricter store: it refuses a NUL, for one."""
    return postgres.new_store()


def test_no_request_breaks_the_server(server, engine, session):
    engine.catalog.add(protocol("One", {"title": "Two", "approval": True}))
    run = engine.session("held").start("Deploy")
    engine.session("held").update(1, "done", "seen")
    session.start("Deploy")
    real = {
        "session_id": "chat",
        "session": "held",
        "tool": "todo",
        "run_id": run.id,
        "name": "Deploy",
        "hold_id": engine.holds()[0].id,
        "proposal_id": engine.catalog.propose(protocol("Changed")).id,
    }
    headers = {"Authorization": f"Bearer {server.token('ana', 'operator', runs_commands=True)}"}
    schema = schemathesis.openapi.from_url(f"{server.url}/v1/openapi.json", timeout=120)
    schema.config.generation.update(with_security_parameters=False)
    operations = [each.ok() for each in schema.get_all_operations()]
    assert len(operations) > 50

    def check(case):
        """Made-up ids lead no further than a 404, so each case is sent with real ones too."""
        made_up = case.path_parameters or {}
        for ids in (made_up, {name: real.get(name, each) for name, each in made_up.items()}):
            case.path_parameters = ids
            answer = case.call_and_validate(headers=headers, checks=CHECKS)
            assert answer.status_code != 401
            assert "internal_error" not in answer.text

    for operation in operations:
        cases = operation.as_strategy() | operation.as_strategy(GenerationMode.NEGATIVE)
        settings(max_examples=EXAMPLES, phases=[Phase.generate])(given(cases)(check))()
