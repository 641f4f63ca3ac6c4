"""The part of the golden history in which a policy judges calls."""

from dataclasses import replace
from unittest.mock import patch

from bythebook import Session, StoreUnavailable
from bythebook.guard import deciding
from support.helpers import policy, protocol

SHOP = policy(
    {"tool": "give_back", "require": "args.id in orders", "else": "Look it up."},
    {"tool": "give_back", "limit": {"max": 1, "per": "args.id", "within": "1d"}},
    {"tool": "give_back", "approval": {"expires": "1h"}},
    {"tool": "write", "approval": "user"},
    facts={"orders": {"from": "get_order", "key": "args.id"}},
)
TESTED = protocol(
    {"title": "Ship", "unlocks": "ship"},
    name="Tested",
    facts={"tested": {"from": "test", "value": "true"}},
)


def tell(engine, clock, folder):
    engine.catalog.add(SHOP)
    desk, order = engine.session("desk", folder=folder), {"id": "7"}
    assert desk.before_tool("give_back", order)
    desk.after_tool("get_order", order, result={"total": 20})
    assert desk.before_tool("give_back", order)
    clock.advance(3600)
    engine.holds()
    assert desk.before_tool("give_back", order)
    engine.answer(engine.holds()[-1].id, "approve", by="bo")
    assert desk.before_tool("give_back", order) is None
    desk.after_tool("give_back", order, ok=False)

    engine.catalog.add(TESTED)
    desk.start("Tested")
    desk.after_tool("test")
    desk.cancel("Not today")
    assert desk.before_tool("get_order", {"id": "8"}) is None
    assert desk.judge("write", asking="interrupt").decision == "ask"
    desk.new_turn()

    here = desk._transport  # as on a server that guards the tool
    Session(replace(here, policy=here.policy._replace(guarded=("get_order",)))).judge("get_order")

    with patch.object(deciding, "settle", side_effect=StoreUnavailable("It is away.")):
        assert desk.before_tool("give_back", order)
    desk.before_tool("look")
