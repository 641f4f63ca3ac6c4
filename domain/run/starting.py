"""Starting a run, afresh or from one that failed, and moving it to another session."""

from collections.abc import Iterable, Mapping

from bythebook.domain import parameters
from bythebook.domain.catalog.entries import Entry
from bythebook.domain.documents import Protocol
from bythebook.domain.errors import Refused
from bythebook.domain.events import ERASED, CheckNeeded, Decision
from bythebook.domain.progress import Evidence, Outcome, SkipCause, StepStatus
from bythebook.domain.run import execution, guards, holds, proof
from bythebook.domain.run.events import HandedOver, Started, StepClosed
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import HoldKind, ProtocolRun, RunStatus, StepRef


def runnable(entry: Entry) -> Protocol:
    if not isinstance(entry.document, Protocol):
        raise Refused(
            "not_a_protocol",
            f'"{entry.name}" is a skill: advice to load and read. Only a protocol can be started.',
        )
    if not entry.document.steps:
        raise Refused(
            "invalid_document",
            f'The stored protocol "{entry.name}" has no steps. Add a corrected version.',
        )
    return entry.document


def start(
    run_id: str,
    entry: Entry,
    session: str,
    params: Mapping[str, object],
    folder: str,
    earlier: ProtocolRun | None,
    caller: Caller,
) -> Decision:
    protocol = runnable(entry)
    bound = parameters.bind(protocol, {**earlier.params, **params} if earlier else params)
    if earlier:
        _require_continuable(earlier, entry, bound)
    yield Started(
        **caller.metadata,
        run_id=run_id,
        session=session,
        protocol_id=entry.id,
        version=entry.version,
        content_hash=entry.content_hash,
        protocol=protocol,
        carried_from=earlier.id if earlier else None,
        params=bound,
        folder=earlier.folder if earlier else folder,
    )


def carry_over(run: ProtocolRun, earlier: ProtocolRun, caller: Caller) -> Decision:
    """What the earlier run did stays done, unless its check no longer passes."""
    for step in run.step_ids:
        before = earlier.progress_of(step)
        done = before.status is StepStatus.DONE or before.skip_cause is SkipCause.ALREADY_DONE
        if not (done or execution.has_succeeded(earlier, step)):
            continue
        evidence = before.evidence if done else Evidence.PROVEN
        if run.spec(step).check:
            if need := proof.missing(earlier, step, caller):
                yield need
                return
            if (result := caller.checks[CheckNeeded(earlier.id, step)]) is None:
                continue
            yield proof.check_ran(step, result, caller)
            evidence = result.evidence if result.outcome is Outcome.SUCCEEDED else None
        elif before.status is StepStatus.FAILED:
            continue  # somebody found it wrong, whatever its command said
        if evidence:
            note = f"Carried over from run {earlier.id[:8]}"
            yield StepClosed(
                **caller.metadata,
                step=step,
                status=StepStatus.DONE,
                evidence=evidence,
                validation=f"{note}: {before.validation}" if done else f"{note}.",
                summary=before.summary,
                artifacts=before.artifacts,
            )


def inherit(
    run: ProtocolRun, interrupted_steps: Iterable[tuple[ProtocolRun, str]], caller: Caller
) -> Decision:
    """Ending a run does not shake off its interrupted step: the next such run is held."""
    needs = []
    for earlier, step in interrupted_steps:
        shared = earlier.params.keys() & run.params.keys()
        if any(earlier.params[name] != run.params[name] for name in shared):
            continue
        reason = (
            f"{holds.named(earlier, step)} was interrupted in run {earlier.id[:8]}, which ended "
            "before anybody said whether it took effect."
        )
        origin = StepRef(earlier.id, step)
        same = _same_step(earlier, step, run)
        needs.append(holds.HoldRequest(HoldKind.INTERRUPTED, same, reason, inherited_from=origin))
    yield from holds.opened(run, needs, caller)


def hand_over(run: ProtocolRun, user: str, session: str, caller: Caller) -> Decision:
    guards.require_control(run, caller)
    if (user, session) == (run.user, run.session):
        raise Refused("invalid_argument", f"The run is already in session {session} of {user}.")
    yield HandedOver(**caller.metadata, user=user, session=session)


def _same_step(earlier: ProtocolRun, step: str, run: ProtocolRun) -> str | None:
    """The protocol may have been edited in between."""
    if earlier.content_hash == run.content_hash:
        return step
    old = earlier.spec(step)
    by_title = [s for s in run.step_ids if run.spec(s).title == old.title]
    by_command = [s for s in run.step_ids if run.spec(s).run == old.run]
    return next((found[0] for found in (by_title, by_command) if len(found) == 1), None)


def _require_continuable(earlier: ProtocolRun, entry: Entry, params: Mapping[str, str]) -> None:
    if earlier.status not in (RunStatus.FAILED, RunStatus.CANCELLED):
        problem = f"it is {earlier.status}, not failed or cancelled"
    elif (earlier.protocol_id, earlier.content_hash) != (entry.id, entry.content_hash):
        problem = (
            f'it ran "{earlier.protocol.name}" version {earlier.version}, not "{entry.name}" '
            f"version {entry.version}"
        )
    elif earlier.folder == ERASED:
        problem = "its parameters and its folder have been erased"
    elif params != earlier.params:
        problem = "it ran with other parameters"
    else:
        return
    raise Refused(
        "cannot_continue",
        f"Run {earlier.id[:8]} cannot be carried over: {problem}. Start a fresh run instead.",
    )
