"""Everything that can happen to a run, and what each event does to its state."""

from bythebook.domain.run.events.execution import (
    CommandEnded,
    CommandStarted,
    LeaseEnded,
    LeaseTaken,
    RerunAllowed,
)
from bythebook.domain.run.events.holds import (
    FieldSet,
    GuidanceGiven,
    HoldAnswered,
    HoldOpened,
    WakeWithheld,
)
from bythebook.domain.run.events.lifecycle import (
    Cancelled,
    Failed,
    Finished,
    HandedOver,
    LeftOpen,
    Started,
)
from bythebook.domain.run.events.steps import (
    AttemptRefused,
    CheckRan,
    FeedbackGiven,
    StepClosed,
    StepMarked,
    StepNoted,
    TaskEnded,
    TaskLaunched,
)

__all__ = [
    "AttemptRefused",
    "Cancelled",
    "CheckRan",
    "CommandEnded",
    "CommandStarted",
    "Failed",
    "FeedbackGiven",
    "FieldSet",
    "Finished",
    "GuidanceGiven",
    "HandedOver",
    "HoldAnswered",
    "HoldOpened",
    "LeaseEnded",
    "LeaseTaken",
    "LeftOpen",
    "RerunAllowed",
    "Started",
    "StepClosed",
    "StepMarked",
    "StepNoted",
    "TaskEnded",
    "TaskLaunched",
    "WakeWithheld",
]
