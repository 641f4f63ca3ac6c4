"""What a run can be found by, where it may have any number of each: people and parameters."""

from collections.abc import Iterator
from hashlib import sha256

from bythebook.domain.run.state import ProtocolRun

DEVIATED = "deviated"
HAS = "id IN (SELECT run_id FROM bythebook_run_tags WHERE tag = ?)"  # a condition on runs


def of(run: ProtocolRun) -> Iterator[str]:
    """A run only gains tags, until an erasure takes its parameters."""
    yield from map(user, run.users)
    yield from map(param, run.params, run.params.values())
    yield from map(approver, run.approvers)
    yield from (commit(each.commit) for each in (run.started_on, run.finished_on) if each)
    yield from map(uses, run.protocol_ids[1:])
    if run.deviations:
        yield DEVIATED


def user(name: str) -> str:
    return f"user {name}"


def approver(name: str) -> str:
    return f"approver {name.casefold()}"


def uses(protocol_id: str) -> str:
    return f"uses {protocol_id}"


def commit(id_: str) -> str:
    return f"commit {id_}"


def param(name: str, value: str) -> str:
    """A digest, because a value may be too long for an index."""
    return f"param {sha256(f'{name}={value}'.encode()).hexdigest()[:32]}"
