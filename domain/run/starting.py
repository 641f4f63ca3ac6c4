"""Starting a run, pausing it, and moving it to another session."""

from collections.abc import Collection, Iterable, Mapping
from itertools import chain

from bythebook.domain import parameters, validation
from bythebook.domain.catalog.entries import Entry
from bythebook.domain.documents import USUAL_SHELL, Protocol
from bythebook.domain.errors import Refused
from bythebook.domain.events import Decision
from bythebook.domain.run import carrying, flow, guards
from bythebook.domain.run.declarations import can_watch
from bythebook.domain.run.events import HandedOver, Parked, Paused, Resumed, Started
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.instances import UsedProtocol
from bythebook.domain.run.state import Driver, ProtocolRun
from bythebook.domain.validation import size


def runnable(entry: Entry) -> Protocol:
    if not isinstance(entry.document, Protocol):
        raise Refused(
            "not_a_protocol",
            f'"{entry.name}" is a {entry.kind}, to load and read. Only a protocol can be started.',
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
    *,
    used: Mapping[str, Entry] = {},
    requested_by: str | None = None,
    watched: bool = False,
    sees: Collection[str] = (),
    driver: Driver = Driver.AGENT,
) -> Decision:
    """`used` has all that the protocol uses, directly or not, by the text of `uses`."""
    protocol = runnable(entry)
    kept = {k: v for k, v in earlier.params.items() if k in protocol.params} if earlier else {}
    bound = parameters.bind(protocol, {**kept, **params})
    if earlier:
        carrying.require_continuable(earlier, entry, bound)
    _require_fit(protocol, used, bound)
    protocols = protocol, *map(runnable, used.values())
    started = Started(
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
        used={text: _frozen(each) for text, each in used.items()},
        requested_by=requested_by or (earlier.requested_by if earlier else None),
        watched=watched and can_watch(protocols, sees),
        driver=driver,
        shell=USUAL_SHELL,
        first_run_id=earlier.first_run_id if earlier else None,
        earlier_askers=earlier.askers if earlier else (),
        earlier_involved=earlier.involved if earlier else (),
        fields=earlier.fields if earlier else {},
    )
    yield started
    if any(step.for_each for each in protocols for step in each.walk()):
        run = started.mutate(None)
        while listed := next(flow.list_settled(run, caller), None):
            yield listed
            run = listed.mutate(run)


def require_starter(protocols: Iterable[Protocol], caller: Caller) -> None:
    """Whoever may not start a protocol may not start one that uses it either."""
    for protocol in protocols:
        if not caller.is_among(protocol.started_by):
            raise Refused(
                "forbidden",
                f'{caller.metadata["by"]} may not start "{protocol.name}". These may: '
                f"{', '.join(protocol.started_by)}.",
            )


def pause(run: ProtocolRun, reason: str, caller: Caller) -> Decision:
    guards.require_control(run, caller)
    if not reason.strip():
        raise Refused("reason_required", "A pause needs a reason. Say what the user told you.")
    if reason != run.paused:
        yield Paused(**caller.metadata, reason=reason)


def park(run: ProtocolRun, for_run: str, caller: Caller) -> Decision:
    """Only a paused run makes way, and only if nothing of it is still under way."""
    guards.require_control(run, caller)
    if any(run.in_doubt(step) or run.progress_of(step).waits for step in run.current):
        raise Refused(
            "run_active",
            f'The work of a step of "{run.protocol.name}" has not been seen to end, so that run '
            "cannot make way yet. Wait for it, or have its hold answered.",
        )
    yield Parked(**caller.metadata, for_run=for_run)


def resume(run: ProtocolRun, caller: Caller) -> Decision:
    guards.require_running(run)
    if run.paused is not None or run.parked:
        yield Resumed(**caller.metadata)


def hand_over(run: ProtocolRun, user: str, session: str, caller: Caller) -> Decision:
    guards.require_control(run, caller)
    if (user, session) == (run.user, run.session):
        raise Refused("invalid_argument", f"The run is already in session {session} of {user}.")
    yield HandedOver(**caller.metadata, user=user, session=session)


def _frozen(entry: Entry) -> UsedProtocol:
    return UsedProtocol(
        protocol_id=entry.id,
        version=entry.version,
        content_hash=entry.content_hash,
        protocol=runnable(entry),
    )


def _require_fit(protocol: Protocol, used: Mapping[str, Entry], params: Mapping[str, str]) -> None:
    """Only now is it known which protocols are used, and how long the lists are."""
    documents = {text: entry.document for text, entry in used.items()}
    lengths = {name: len(flow.items_in(value)) for name, value in params.items()}
    found = size.findings(protocol, documents, lengths) if used or params else ()
    for finding in chain(found, validation.findings(protocol, documents) if used else ()):
        if finding.severity != "warning":
            code = "too_large" if finding.severity == "too_large" else "invalid_document"
            raise Refused(code, f'"{protocol.name}" cannot start. {finding.cause}. {finding.fix}')
