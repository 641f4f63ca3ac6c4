"""Every event as a typed class, for programs that follow the feed.

A run's events have the names of their topics. All others begin with their kind of stream.
"""

from bythebook.audit.feed import FeedEvent as FeedEvent
from bythebook.domain import (
    attachments,
    bookmarks,
    four_eyes,
    groups,
    offers,
    protocol_lock,
    roles,
    scratchpad,
    sign_ins,
    sub_agents,
    tokens,
)
from bythebook.domain import events as stream
from bythebook.domain.catalog import entries, proposals
from bythebook.domain.events import Event as Event
from bythebook.domain.guard import counters, handovers, memory, standing
from bythebook.domain.guard import holds as call_holds
from bythebook.domain.plan import events as plan
from bythebook.domain.run.events import *  # noqa: F403
from bythebook.domain.tasks import events as tasks
from bythebook.following import subscribe as subscribe

ActAsked = four_eyes.Asked
ActSeconded = four_eyes.Seconded
ActWithdrawn = four_eyes.Withdrawn
AttachmentPieceStored = attachments.PieceStored
BookmarkMoved = bookmarks.Moved
StandingLocksChanged = standing.LocksChanged
CallsOpened = memory.Opened
CallsBegan = memory.Began
CallsEnded = memory.Ended
CallsAsked = memory.Asked
CallsFactsUnset = memory.FactsUnset
CallsJudgedAway = memory.JudgedAway
CallsLocksKept = memory.LocksKept
CallsUserAsked = memory.UserAsked
CallsUserWrote = memory.UserWrote
CallsRefused = memory.CallRefused
CallHoldOpened = call_holds.Opened
CallHoldAnswered = call_holds.Answered
CallHoldExpired = call_holds.Expired
CallHoldUsed = call_holds.Used
CounterCounted = counters.Counted
CounterGivenBack = counters.GivenBack
HandoverAnnounced = handovers.Announced
EntryPublished = entries.Published
EntryRestored = entries.Restored
EntryRetired = entries.Retired
ProposalAccepted = proposals.Accepted
ProposalProposed = proposals.Proposed
ProposalRejected = proposals.Rejected
StreamAcknowledged = stream.Acknowledged
StreamErased = stream.Erased
GroupsMemberAdded = groups.MemberAdded
GroupsMemberRemoved = groups.MemberRemoved
OffersConsumed = offers.Consumed
OffersExpired = offers.Expired
OffersMade = offers.Made
PlanApprovalAsked = plan.ApprovalAsked
PlanFeedbackGiven = plan.FeedbackGiven
PlanGateGaveWay = plan.GateGaveWay
PlanGoalSet = plan.GoalSet
PlanOwnStepUpdated = plan.OwnStepUpdated
PlanParkedRunLeft = plan.ParkedRunLeft
PlanPlanned = plan.Planned
PlanRestartNoticed = plan.RestartNoticed
PlanRunEnded = plan.RunEnded
PlanRunGrew = plan.RunGrew
PlanRunMovedAway = plan.RunMovedAway
PlanRunParked = plan.RunParked
PlanStepInserted = plan.StepInserted
PlanStopBlocked = plan.StopBlocked
PlanTaskEnded = plan.TaskEnded
PlanTaskLaunched = plan.TaskLaunched
PlanTurnBegan = plan.TurnBegan
PlanUserReplied = plan.UserReplied
InterlockClaimed = protocol_lock.Claimed
InterlockDoubtLeft = protocol_lock.DoubtLeft
InterlockDoubtSettled = protocol_lock.DoubtSettled
InterlockReleased = protocol_lock.Released
RolesPolicySet = roles.PolicySet
ScratchpadAppended = scratchpad.Appended
ScratchpadCleared = scratchpad.Cleared
ScratchpadWritten = scratchpad.Written
SignInBegan = sign_ins.Began
SignInEnded = sign_ins.Ended
PeopleRecognised = sign_ins.Recognised
FamilyChildJoined = sub_agents.ChildJoined
TasksClosed = tasks.Closed
TasksManifestRecorded = tasks.ManifestRecorded
TasksManifestSettled = tasks.ManifestSettled
TasksOpened = tasks.Opened
TasksUpdated = tasks.Updated
TokenIssued = tokens.Issued
TokenRevoked = tokens.Revoked
