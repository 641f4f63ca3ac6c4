"""A rig for each host, on which tests/hosts/test_conformance.py plays one table of situations.

Each has the agent attempt a payment, or use one of the host's own tools. Whatever really happens
goes in the file `journal`, of which the engine knows nothing. A rig lacks a method, or an ending,
only if its host has no such thing.
"""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel


class Receipt(BaseModel):
    paid: bool


@dataclass
class Slip:
    paid: bool


SHAPES = (
    {"paid": True},
    '{"paid": true}',
    Receipt(paid=True),
    Slip(paid=True),
    {"paid": True, "sum": Decimal("9.50"), "on": date(2026, 1, 1)},
)
ERRORS = {
    "failure": ValueError("No such account"),
    "timeout": TimeoutError(),
    "lost": ConnectionResetError(),
}


def journal():
    return Path("journal").read_text().splitlines() if Path("journal").exists() else []


def happen(what):
    with Path("journal").open("a") as file:
        print(what, file=file)


def transfer(ending="ok", result=SHAPES[0]):
    """A plain failure is the one ending that has no effect."""
    happen("tried" if ending == "failure" else "paid")
    if ending in ERRORS:
        raise ERRORS[ending]
    return result


class Rig:
    title = ""
    endings = ()
    shapes = SHAPES
    asks = "hold"  # how it deals with `approval: user`

    def __init__(self, engine, db):
        self.engine, self.db = engine, db
        self.session = engine.session("chat", watched=True, stop_cap=0)
