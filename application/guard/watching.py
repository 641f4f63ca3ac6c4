"""What a host calls. Nothing here raises: without the store, the rules last known decide."""

import logging

from bythebook.dispatch import Dispatcher, Transport
from bythebook.domain.calls.call import Call
from bythebook.domain.errors import StoreUnavailable
from bythebook.domain.guard import reading
from bythebook.domain.guard.book import Book
from bythebook.domain.guard.judge import without_store
from bythebook.domain.guard.memory import Missed
from bythebook.domain.guard.rules import Shelf
from bythebook.domain.text import encodable, one_line
from bythebook.guard import deciding, routes
from bythebook.guard.copies import Copy
from bythebook.guard.routes import Tags
from bythebook.guard.seeing import Seen
from bythebook.logs import log
from bythebook.projections import verdicts
from bythebook.projections.verdicts import ALLOWED, Verdict

__all__ = ["Seen", "after", "before", "by_the_copy", "learn"]

_OWN_TOOLS = ("protocol", "todo", "skills", "scratchpad")
_MOST_READINGS = 20  # of one call, while others keep changing what it is read against


def before(seen: Seen) -> Verdict:
    if _is_own(seen):
        return ALLOWED
    copy = Copy.of(seen.transport)
    try:
        verdict = _ask(seen.transport, copy, seen)
    except Exception as error:
        _log(seen.transport, "call_not_judged", error)
        return by_the_copy(seen, error)
    if verdict == ALLOWED and not seen.dry:
        copy.mark_free(seen.key)
    return verdict


def after(seen: Seen) -> str | None:
    if _is_own(seen):
        return None
    copy = Copy.of(seen.transport)
    seen.was_free = copy.free.pop(seen.key, False) is None
    try:
        return _ask(seen.transport, copy, seen).text
    except Exception as error:
        _log(seen.transport, "call_not_recorded", error)
        by_the_copy(seen, error)
        return None


def learn(transport: Transport, has_new_locks: bool = False) -> Book | None:
    """When a run with locks starts or ends, so that they are right if the store then goes away."""
    copy = Copy.of(transport)
    try:
        _ask(transport, copy, None)
    except Exception as error:
        _log(transport, "locks_not_read", error)
        if has_new_locks:
            copy.lose()
        return copy.last_known()
    return copy.held[0]


def was_in_a_run(transport: Transport) -> bool:
    """When a call was last judged. It asks no store."""
    return bool(Copy.of(transport).held[0].runs.run_id)


def by_the_copy(seen: Seen, cause: Exception) -> Verdict:
    """A call that would have to be recorded is refused, and so is one that cannot be judged."""
    copy = Copy.of(seen.transport)
    try:
        if book := copy.last_known():
            read = reading.read(seen.sight(book))
            grounds = without_store(book, read)
            observed = [
                f for f in read.findings if f.cause and book.source(f.source).rules.observes
            ]
            first = [each.finding for each in grounds] or observed or read.findings
            missed = Missed(
                at=seen.transport.clock.now(),
                tool=one_line(encodable(seen.tool)),
                rule=first[0].rule_in(book).id if first and not seen.outcome else None,
                refused=bool(grounds),
                would_refuse=bool(observed),
                facts=read.sets + read.resets if seen.outcome or not grounds else (),
            )
            if (missed.rule or missed.facts) and not seen.dry:
                copy.miss(missed)
            return verdicts.without_store(seen.tool, grounds, cause)
        if Call(seen.tool, seen.data).only_reads:
            return ALLOWED
    except Exception as error:
        _log(seen.transport, "call_not_judged", error)
    return verdicts.unjudged(cause)


def _ask(transport: Transport, copy: Copy, seen: Seen | None) -> Verdict:
    missed = copy.missed
    if isinstance(transport, Dispatcher):
        verdict, scene = deciding.settle(transport, seen.look if seen else lambda _: None, missed)
        copy.learn(scene.book, Tags(scene.tag))
        if missed:
            copy.miss(None)
        return verdict or ALLOWED
    for _ in range(_MOST_READINGS):
        book, tags = copy.held
        report = seen.report(book) if seen and tags.shelf else None
        reply = routes.report_call(transport, tags, report, missed)
        shelf: Shelf = reply.shelf or book.shelf
        book = Book(reply.user, shelf, reply.runs or book.runs, reply.facts or book.facts)
        copy.learn(book, reply.tags)
        if missed:
            copy.miss(None)
            missed = ()
        if reply.verdict or not seen:
            return reply.verdict or ALLOWED
    raise StoreUnavailable("Other calls keep changing this session first. Try again.")


def _is_own(seen: Seen) -> bool:
    """The log already has what the engine's own tools did."""
    return seen.tool.rpartition("bythebook__")[2] in _OWN_TOOLS and "op" in seen.data


def _log(transport: Transport, what: str, error: Exception) -> None:
    code = getattr(error, "code", type(error).__name__)
    log(what, logging.WARNING, session=transport.session.id, code=code)
