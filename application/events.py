"""Every event as a typed class, for programs that follow the feed.

A run's events have the names of their topics. All others begin with their kind of stream.
"""

from bythebook.audit.feed import FeedEvent
from bythebook.audit.subscription import subscribe
from bythebook.domain.attachments import PieceStored as AttachmentPieceStored
from bythebook.domain.bookmarks import Moved as BookmarkMoved
from bythebook.domain.calls.standing import LocksChanged as StandingLocksChanged
from bythebook.domain.catalog.entries import Published as EntryPublished
from bythebook.domain.catalog.entries import Restored as EntryRestored
from bythebook.domain.catalog.entries import Retired as EntryRetired
from bythebook.domain.catalog.proposals import Accepted as ProposalAccepted
from bythebook.domain.catalog.proposals import Proposed as ProposalProposed
from bythebook.domain.catalog.proposals import Rejected as ProposalRejected
from bythebook.domain.events import Acknowledged as StreamAcknowledged
from bythebook.domain.events import Erased as StreamErased
from bythebook.domain.events import Event
from bythebook.domain.groups import MemberAdded as GroupsMemberAdded
from bythebook.domain.groups import MemberRemoved as GroupsMemberRemoved
from bythebook.domain.offers.state import Consumed as OffersConsumed
from bythebook.domain.offers.state import Expired as OffersExpired
from bythebook.domain.offers.state import Made as OffersMade
from bythebook.domain.plan.events import ApprovalAsked as PlanApprovalAsked
from bythebook.domain.plan.events import FeedbackGiven as PlanFeedbackGiven
from bythebook.domain.plan.events import GateGaveWay as PlanGateGaveWay
from bythebook.domain.plan.events import GoalSet as PlanGoalSet
from bythebook.domain.plan.events import OwnStepUpdated as PlanOwnStepUpdated
from bythebook.domain.plan.events import Planned as PlanPlanned
from bythebook.domain.plan.events import RestartNoticed as PlanRestartNoticed
from bythebook.domain.plan.events import RunEnded as PlanRunEnded
from bythebook.domain.plan.events import RunGrew as PlanRunGrew
from bythebook.domain.plan.events import RunMovedAway as PlanRunMovedAway
from bythebook.domain.plan.events import StepInserted as PlanStepInserted
from bythebook.domain.plan.events import StopBlocked as PlanStopBlocked
from bythebook.domain.plan.events import TaskEnded as PlanTaskEnded
from bythebook.domain.plan.events import TaskLaunched as PlanTaskLaunched
from bythebook.domain.plan.events import TurnBegan as PlanTurnBegan
from bythebook.domain.plan.events import UserReplied as PlanUserReplied
from bythebook.domain.protocol_lock import Claimed as InterlockClaimed
from bythebook.domain.protocol_lock import DoubtLeft as InterlockDoubtLeft
from bythebook.domain.protocol_lock import DoubtSettled as InterlockDoubtSettled
from bythebook.domain.protocol_lock import Released as InterlockReleased
from bythebook.domain.roles import PolicySet as RolesPolicySet
from bythebook.domain.run.events import (
    ApprovalGiven,
    ApprovalVoided,
    AttemptRefused,
    CallBegan,
    CallCounted,
    CallEnded,
    CallRefused,
    Cancelled,
    CheckRan,
    CommandEnded,
    CommandStarted,
    ConditionDecided,
    Failed,
    FeedbackGiven,
    FieldSet,
    FileAttached,
    Finished,
    FolderSet,
    GuidanceGiven,
    HandedOver,
    HoldAnswered,
    HoldOpened,
    HoldWithdrawn,
    ItemsListed,
    LeaseEnded,
    LeaseTaken,
    LeftOpen,
    Noted,
    OutputSupplied,
    Paused,
    ProtocolEntered,
    ReconciledElsewhere,
    Redone,
    RerunAllowed,
    Resumed,
    RollbackBegan,
    Started,
    StepClosed,
    StepMarked,
    StepNoted,
    TaskEnded,
    TaskLaunched,
    Unblocked,
    UserSpoke,
    WaitBegan,
    WaitEnded,
    WakeWithheld,
    WatchBegan,
)
from bythebook.domain.scratchpad import Appended as ScratchpadAppended
from bythebook.domain.scratchpad import Cleared as ScratchpadCleared
from bythebook.domain.scratchpad import Written as ScratchpadWritten
from bythebook.domain.sub_agents import ChildJoined as FamilyChildJoined
from bythebook.domain.tasks.events import Closed as TasksClosed
from bythebook.domain.tasks.events import ManifestRecorded as TasksManifestRecorded
from bythebook.domain.tasks.events import ManifestSettled as TasksManifestSettled
from bythebook.domain.tasks.events import Opened as TasksOpened
from bythebook.domain.tasks.events import Updated as TasksUpdated
from bythebook.domain.tokens import Issued as TokenIssued
from bythebook.domain.tokens import Revoked as TokenRevoked

__all__ = [
    "ApprovalGiven",
    "ApprovalVoided",
    "AttachmentPieceStored",
    "AttemptRefused",
    "BookmarkMoved",
    "CallBegan",
    "CallCounted",
    "CallEnded",
    "CallRefused",
    "Cancelled",
    "CheckRan",
    "CommandEnded",
    "CommandStarted",
    "ConditionDecided",
    "EntryPublished",
    "EntryRestored",
    "EntryRetired",
    "Event",
    "Failed",
    "FamilyChildJoined",
    "FeedEvent",
    "FeedbackGiven",
    "FieldSet",
    "FileAttached",
    "Finished",
    "FolderSet",
    "GroupsMemberAdded",
    "GroupsMemberRemoved",
    "GuidanceGiven",
    "HandedOver",
    "HoldAnswered",
    "HoldOpened",
    "HoldWithdrawn",
    "InterlockClaimed",
    "InterlockDoubtLeft",
    "InterlockDoubtSettled",
    "InterlockReleased",
    "ItemsListed",
    "LeaseEnded",
    "LeaseTaken",
    "LeftOpen",
    "Noted",
    "OffersConsumed",
    "OffersExpired",
    "OffersMade",
    "OutputSupplied",
    "Paused",
    "PlanApprovalAsked",
    "PlanFeedbackGiven",
    "PlanGateGaveWay",
    "PlanGoalSet",
    "PlanOwnStepUpdated",
    "PlanPlanned",
    "PlanRestartNoticed",
    "PlanRunEnded",
    "PlanRunGrew",
    "PlanRunMovedAway",
    "PlanStepInserted",
    "PlanStopBlocked",
    "PlanTaskEnded",
    "PlanTaskLaunched",
    "PlanTurnBegan",
    "PlanUserReplied",
    "ProposalAccepted",
    "ProposalProposed",
    "ProposalRejected",
    "ProtocolEntered",
    "ReconciledElsewhere",
    "Redone",
    "RerunAllowed",
    "Resumed",
    "RolesPolicySet",
    "RollbackBegan",
    "ScratchpadAppended",
    "ScratchpadCleared",
    "ScratchpadWritten",
    "StandingLocksChanged",
    "Started",
    "StepClosed",
    "StepMarked",
    "StepNoted",
    "StreamAcknowledged",
    "StreamErased",
    "TaskEnded",
    "TaskLaunched",
    "TasksClosed",
    "TasksManifestRecorded",
    "TasksManifestSettled",
    "TasksOpened",
    "TasksUpdated",
    "TokenIssued",
    "TokenRevoked",
    "Unblocked",
    "UserSpoke",
    "WaitBegan",
    "WaitEnded",
    "WakeWithheld",
    "WatchBegan",
    "subscribe",
]
