"""Limits. Each count is a stream of its own, so that racing sessions cannot both have the last."""

from bisect import bisect_right
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from bythebook.domain.calls.patterns import describe
from bythebook.domain.documents import Limit
from bythebook.domain.events import Aggregate, Event
from bythebook.domain.guard.rules import Rule
from bythebook.domain.ids import derived_id


class Counter(NamedTuple):
    total: Decimal = Decimal(0)
    # When each recent call was counted, and the total before it.
    times: tuple[float, ...] = ()
    totals: tuple[Decimal, ...] = ()
    calls: tuple[str, ...] = ()

    def allows(self, limit: Limit, amount: Decimal, now: datetime) -> bool:
        used = self.total
        if limit.within:
            first = bisect_right(self.times, now.timestamp() - limit.within)
            used -= self.totals[first] if first < len(self.totals) else self.total
        return used + amount <= Decimal(str(limit.max))


COUNTER = Aggregate("Counter", Counter, Counter())


def counter_id(rule: Rule, per: str) -> str:
    """A new version goes on counting, unless it changes which calls count or for how much."""
    assert rule.limit
    meaning = [
        *sorted(describe(each, {}) for each in rule.tool),
        rule.if_,
        rule.limit.per,
        rule.limit.of,
    ]
    return derived_id("counter", rule.id.entry_id, *map(str, meaning), per)


class Counted(Event, topic="Counter.Counted"):
    """A call that was let through counts against a limit."""

    call: str
    amount: str
    within: float | None = None

    def mutate(self, counter: Counter) -> Counter:
        now = max([self.at.timestamp(), *counter.times[-1:]])  # two machines' clocks may differ
        # Calls that are too old to matter become one, at the time of the latest, in case a new
        # version looks further back.
        old = max(bisect_right(counter.times, now - (self.within or 0)) - 1, 0)
        totals = (*counter.totals[old:], counter.total)
        return Counter(
            counter.total + Decimal(self.amount),
            (*counter.times[old:], now),
            (Decimal(0), *totals[1:]),
            (*counter.calls[old:], self.call),
        )


class GivenBack(Event, topic="Counter.GivenBack"):
    """The call plainly failed, so it does not count."""

    call: str
    amount: str

    def mutate(self, counter: Counter) -> Counter:
        amount = Decimal(self.amount)
        later = counter.calls.index(self.call) + 1 if self.call in counter.calls else 1
        totals = (*counter.totals[:later], *(each - amount for each in counter.totals[later:]))
        return counter._replace(total=counter.total - amount, totals=totals)
