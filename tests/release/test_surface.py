"""What has been public stays public. surface.txt only ever grows, through `make docs`."""

from pathlib import Path

from support import surface
from support.generated import REWRITE

PINNED = Path(__file__).with_name("surface.txt")


def test_the_surface_is_what_was_promised():
    promised, present = set(PINNED.read_text().splitlines()), set(surface.facts())
    eased = {fact for fact in promised - present if fact.endswith(surface.REQUIRED)}
    present |= eased | {f"{fact} no longer" for fact in eased}
    gone = sorted(promised - present)
    assert gone == [], "Programs rely on these. Put them back."
    new = sorted(present - promised)
    demanding = [
        fact for fact in new if fact.endswith(surface.REQUIRED) and surface.owner(fact) in promised
    ]
    assert demanding == [], "Existing callers do not give these. Make them optional."
    if REWRITE:
        PINNED.write_text("".join(f"{fact}\n" for fact in sorted(present)))
    else:
        assert new == [], "If these are meant to be public for good, run: make docs"
