"""A host that uses recovery offers, around a scripted provider. It needs no model and no network.

The provider has changed its keys, so it rejects the reasoning that it signed earlier, and does not
say why. Run it with: python examples/recovery_offer.py
"""

import tempfile
from pathlib import Path

from bythebook import Engine, HistoryEntry, Session

SETUP = {"provider": "scripted", "model": "m1"}


class Rejected(Exception):
    """A 400 with an empty body."""


def provider(request: list[HistoryEntry]) -> list[HistoryEntry]:
    stale = any(entry.kind == "reasoning" and entry.original != "new key" for entry in request)
    if stale or "forbidden" in request[-1].text:
        print("rejected: 400")
        raise Rejected
    thought = HistoryEntry("reasoning", "That is easy.", original="new key")
    return [thought, HistoryEntry("agent", f"Done, from {len(request)} entries.")]


def complete(session: Session, history: list[HistoryEntry]) -> list[HistoryEntry] | None:
    """This loop cannot spin: an incident gets one offer, in whichever process it is asked for."""
    request = session.offers.repaired(history, SETUP)
    while True:
        try:
            return provider(request)
        except Rejected:
            offer = session.offers.rejected(history, SETUP)
            if offer is None:
                return None
            print("retrying: without the earlier reasoning")  # or ask the user first
            request = session.offers.accept(offer, history, SETUP)


def main() -> None:
    history = [
        HistoryEntry("human", "Look at the build."),
        HistoryEntry("reasoning", "The log will say why.", original="old key"),
        HistoryEntry("agent", "A module is missing."),
    ]
    with tempfile.TemporaryDirectory() as folder, Engine(Path(folder, "store.db")) as engine:
        session = engine.session("chat")
        for prompt in ("Install it.", "Now run the tests.", "Do the forbidden thing."):
            print(f"user: {prompt}")
            session.new_turn()
            history.append(HistoryEntry("human", prompt))
            reply = complete(session, history)
            print(f"agent: {reply[-1].text}" if reply else "giving up: the retry is spent")
            history += reply or []


if __name__ == "__main__":
    main()
