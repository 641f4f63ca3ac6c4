"""Conditions, loops, rollback and locks, under any history. `make soak` tries many more.

The histories are numbered. BYTHEBOOK_TEST_HISTORY=N plays one alone, or N-M those between.
"""

import os
import random
import re
from collections import Counter

from model.histories.machine import History, check
from model.histories.policy import ENDS
from model.histories.world import CALL_FATES, Fate
from support.generated import ROOT

SOAK = int(os.environ.get("BYTHEBOOK_TEST_SOAK", 0))  # ten histories are played for each
CHOSEN = [int(n) for n in re.findall(r"\d+", os.environ.get("BYTHEBOOK_TEST_HISTORY", ""))]
FEWEST, MOST = 100, 1000


def hold_answers():
    """Every choice of every kind of hold that the manual has."""
    holds = (ROOT / "docs/executor.md").read_text().partition("## Holds")[2].partition("\n## ")[0]
    rows = re.findall(r"(?m)^\| `(\w+)` \|.*\| ([\w, ]+) \|$", holds)
    assert len(rows) > 10
    return [f"{kind}: {choice}" for kind, choices in rows for choice in choices.split(", ")]


words = str.split
WHY_LOCKED = [
    *("though it is always locked", "though it is behind an approval"),
    *("before the user has written", "after a rejection"),
]
MUST_REACH = {
    "answer": [*hold_answers(), "call: approve", "call: reject"],
    "command": words("""
        answer ask call call_a_tool cancel decide execute fail finish hand_over move new_turn note
        pause redo reminder resume set_field set_role start status stop_nudge sweep update waive
    """),
    "refusal": words("""
        already_approved busy call_refused call_required cannot_continue cannot_redo check_failed
        command_failed execution_required field_set four_eyes held hold_closed invalid_output
        no_question no_run not_an_approver nothing_to_execute out_of_order outputs_required
        question_required reason_required report_required role_denied run_active run_closed
        step_closed step_failed steps_open unknown_choice validation_required waiting
        rolling_back waiver_required over_the_limit call_not_approved
    """),
    "outcome": [
        *(f"a command {fate}" for fate in Fate),
        *(f"a call {fate}" for fate in CALL_FATES),
        *(f"a counted call {end}" for end in ENDS),
    ],
    "step": [
        "done",
        "failed",
        "waived",
        "abandoned",
        "not_applicable",
        "already_done",
        "unexplained",
    ],
    "evidence": ["claimed", "observed", "proven"],
    "ending": ["done", "cancelled", "failed", "failed, rollback done", "failed, rollback failed"],
    "law": [
        *("a locked call is let through", "an approval is used", "a person allows a repeat"),
        *("a check allows a repeat", "a call races its twin", "another value is refused"),
        *("a call is free with no run", "a call's approval is used", "calls overlap"),
        *(f"a call is refused {why}" for why in WHY_LOCKED),
        *("a finished run is read again", "two undos are in reverse"),
        *("a continuation repeats an effect", "a rollback goes on after a failure"),
    ],
}


def test_no_history_breaks_a_law_and_everything_is_reached():
    """A change to the engine changes where each history leads, so it plays until all is reached."""
    reached = Counter()
    if CHOSEN:
        for number in range(CHOSEN[0], CHOSEN[-1] + 1):
            check(History.numbered(number), reached)
        return
    wanted = {(kind, name) for kind, names in MUST_REACH.items() for name in names}
    first, fewest = (random.randrange(10**9), 10 * SOAK) if SOAK else (0, FEWEST)
    for played in range(max(fewest, MOST)):
        if played >= fewest and wanted <= set(+reached):
            break
        check(History.numbered(first + played), reached)
    print(*(f"{n:>6} {kind}: {name}" for (kind, name), n in sorted(reached.items())), sep="\n")
    assert sorted(wanted - set(+reached)) == [], "These were never reached."
