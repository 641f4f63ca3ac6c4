"""An agent's word on a call that only a server can make."""

import pytest

from bythebook.domain.guard import ending, hearsay
from support.guard import GROUP, policy, watched

PAY = "pay", {"id": 7}
FACTS = {"paid": {"from": "pay", "key": "args.id"}, "either": {"from": ["pay", "waive"]}}


@pytest.mark.parametrize("in_the_run", [False, True])
@pytest.mark.parametrize(
    ("guarded", "proves", "changes"),
    [
        ([], ["s1", "s2"], [("set", "7"), ("set", None)]),
        (["pay"], ["s2"], [("unset", "7"), ("set", None)]),
        (["pay", "waive"], [], [("unset", "7"), ("unset", None)]),
    ],
)
def test_it_counts_only_where_another_tool_would_do(in_the_run, guarded, proves, changes):
    shop = policy(facts=FACTS)
    steps = {"done_by": ["p*y"]} | GROUP, {"done_by": ["pay", "waive"]} | GROUP
    chat = watched(*steps, **{"facts": shop.facts} if in_the_run else {"catalog": [shop]})
    told = ending.read(chat.sight(PAY), "ok", "Paid")
    heard = hearsay.discounted(told, chat.book, guarded)
    assert (list(heard.proves), [(c.how, c.key) for c in heard.changes]) == (proves, changes)
    assert [each.fact for each in heard.changes] == [each.fact for each in told.changes]
