"""The JSON API under /v1. The server and the client both work from this one table.

An operation's fields fill the path by name. The rest are the query of a GET, or else the body.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from string import Formatter
from types import NoneType
from typing import Any, get_origin, get_type_hints

from bythebook.audit import operations as audit
from bythebook.audit.served import ReadStoredRows
from bythebook.catalog import operations as catalog
from bythebook.dispatch.dispatcher import EndLease, GoOn
from bythebook.dispatch.operation import Operation
from bythebook.dispatch.policy import ANYBODY, OPERATORS, READERS, WORKERS
from bythebook.domain.catalog.entries import name_key
from bythebook.domain.tokens import Role
from bythebook.runs import executor, operator, work
from bythebook.sessions import calls, context, planning, running, scratchpad, turns
from bythebook.sessions.executing import Execute
from bythebook.tasks import tasks
from bythebook.tools.toolbox import CallTool

SESSION = "/sessions/{session_id}"


@dataclass(frozen=True, eq=False)
class Route:
    id: str  # in the OpenAPI document
    verb: str
    path: str
    operation: type[Operation]
    roles: tuple[Role, ...]
    key: str = ""  # under which a reply is sent that is no object. A list's is "items"
    order: Callable[[Any], str] | None = None  # of a list that is sent a page at a time
    checks: bool = False  # it may need a check, which the server then orders from the client
    commands: bool = False  # a server that runs commands may run one before it answers
    slow: bool = False  # the server may read all of its store before it answers
    drives: bool = False  # only a token that may run commands may use it
    files: bool = False  # its body may hold attachments, and so be larger
    repeatable: bool = False  # with no request id, sending it again still does nothing twice

    @cached_property
    def in_path(self) -> list[str]:
        return [name for _, name, _, _ in Formatter().parse(self.path) if name]

    @cached_property
    def in_own_session(self) -> bool:
        """What only an operator does in a session, they may do in anybody's."""
        return self.path.startswith(SESSION) and self.roles == WORKERS

    @cached_property
    def reply(self) -> Any:
        """What `handle` returns or, where that is left open, `reply`. A command may have none."""
        methods = (getattr(self.operation, name, None) for name in ("handle", "reply"))
        replies = (get_type_hints(method)["return"] for method in methods if method)
        return next((reply for reply in replies if reply is not Any), NoneType)

    @cached_property
    def is_list(self) -> bool:
        return get_origin(self.reply) is list


def _in_time(moment: datetime, item_id: str) -> str:
    return f"{moment:%Y%m%d%H%M%S%f}{item_id}"


def _hold_order(hold: Any) -> str:
    """Those that opened together go by their steps."""
    return _in_time(hold.opened_at, f"{hold.run_id}{hold.step_id or '':>6}{hold.id}")


def _in_session(id: str, verb: str, path: str, operation: type[Operation], **how: Any) -> Route:
    return Route(id, verb, SESSION + path, operation, WORKERS, **how)


def _to_drive(name: str, operation: type[Operation], verb: str = "POST", **how: Any) -> Route:
    path = f"/runs/{{run_id}}/work/{name}"
    return Route(
        f"work_{name}", verb, path, operation, WORKERS, drives=True, repeatable=True, **how
    )


# fmt: off
ROUTES = {
    "sessions": [
        _in_session("call_tool_with_reports", "POST", "/call", CallTool, checks=True, files=True),
        _in_session("todo", "GET", "/todo", planning.ReadPlan),
        _in_session("set_plan", "PUT", "/todo", planning.SetPlan),
        _in_session("update", "POST", "/update", planning.UpdateStep, checks=True, files=True),
        _in_session("start", "POST", "/start", running.Start, checks=True),
        _in_session("status", "GET", "/status", running.Status),
        _in_session("execute", "POST", "/execute", Execute, commands=True),
        _in_session("proceed", "POST", "/proceed", running.Proceed, checks=True, repeatable=True),
        _in_session("decide", "POST", "/decide", running.Decide, checks=True),
        _in_session("redo", "POST", "/redo", running.Redo, checks=True),
        _in_session("pause", "POST", "/pause", running.Pause),
        _in_session("resume", "POST", "/resume", running.Resume, checks=True),
        _in_session("before_tool", "POST", "/before-tool", calls.BeforeTool, checks=True),
        _in_session("after_tool", "POST", "/after-tool", calls.AfterTool, checks=True),
        _in_session("read_locks", "GET", "/locks", calls.ReadLocks),
        _in_session("ask", "POST", "/ask", running.Ask),
        _in_session("finish", "POST", "/finish", running.Finish, checks=True),
        _in_session("cancel", "POST", "/cancel", running.Cancel),
        _in_session("fail", "POST", "/fail", running.Fail),
        _in_session("session_runs", "GET", "/runs", running.SessionRuns),
        _in_session("reminder", "GET", "/reminder", turns.Reminder, key="text"),
        _in_session("stop_nudge", "POST", "/stop", turns.TryToStop, key="text"),
        _in_session("new_turn", "POST", "/turn", turns.NewTurn),
        _in_session("restart_notice", "POST", "/restart-notice", turns.NoticeRestart, key="text"),
    ],
    "long work": [
        _in_session("context", "GET", "/context", context.ReadContext, key="text"),
        _in_session("work", "GET", "/work", context.ReadWork),
        Route("give_feedback", "POST", SESSION + "/feedback", planning.GiveFeedback, OPERATORS),
        _in_session("read_scratchpad", "GET", "/scratchpad", scratchpad.ReadNotes, key="text"),
        _in_session("write_scratchpad", "PUT", "/scratchpad", scratchpad.WriteNotes, key="text"),
        _in_session("append_to_scratchpad", "POST", "/scratchpad", scratchpad.AppendNotes,
                    key="text"),
        _in_session("clear_scratchpad", "DELETE", "/scratchpad", scratchpad.ClearNotes, key="text"),
        _in_session("list_tasks", "GET", "/tasks", tasks.ListTasks),
        _in_session("record_tasks", "POST", "/tasks", tasks.RecordTasks),
        _in_session("end_turn", "POST", "/tasks/end-turn", tasks.EndTurn),
        _in_session("settle_tasks", "POST", "/tasks/settle", tasks.SettleTasks),
    ],
    "runs": [
        Route("get_run", "GET", "/runs/{run_id}", operator.GetRun, ANYBODY),
        Route("recent_runs", "GET", "/recent-runs", operator.RecentRuns, ANYBODY),
        Route("waive", "POST", "/runs/{run_id}/waive", operator.Waive, OPERATORS),
        Route("hand_over", "POST", "/runs/{run_id}/hand-over", operator.HandOver, OPERATORS),
        Route("set_field", "PUT", "/runs/{run_id}/fields/{field}", operator.SetField, OPERATORS),
        Route("cancel_run", "POST", "/runs/{run_id}/cancel", operator.CancelRun, OPERATORS),
        Route("fail_run", "POST", "/runs/{run_id}/fail", operator.FailRun, OPERATORS),
        Route("note", "POST", "/runs/{run_id}/notes", operator.AddNote, WORKERS),
        Route("move", "POST", "/runs/{run_id}/move", operator.Move, OPERATORS),
    ],
    "driving a run": [
        Route("left_open", "GET", "/left-open", executor.LeftOpen, WORKERS),
        Route("dry_run", "POST", "/dry-run", executor.DryRun, ANYBODY, repeatable=True),
        Route("heartbeat", "POST", "/heartbeat", work.Heartbeat, WORKERS, drives=True,
              repeatable=True),
        _to_drive("id", work.Find, "GET", key="id"),
        _to_drive("next", work.Next, "GET"),
        _to_drive("step", work.LookAtStep, "GET"),
        _to_drive("recover", work.Recover),
        _to_drive("lease", work.TakeLease),
        _to_drive("release", EndLease),
        _to_drive("begin", work.BeginAttempt, checks=True),
        _to_drive("end", work.EndAttempt),
        _to_drive("give_up", work.GiveUp),
        _to_drive("close", work.CloseStep, checks=True),
        _to_drive("conclude", work.Conclude, checks=True),
        _to_drive("go_on", GoOn, checks=True),
        _to_drive("stall", work.Stall),
    ],
    "holds": [
        Route("list_holds", "GET", "/holds", operator.ListHolds, READERS, order=_hold_order),
        Route("answer", "POST", "/holds/{hold_id}/answer", operator.AnswerHold, OPERATORS,
              commands=True),
        Route("sweep", "POST", "/sweep", operator.Sweep, OPERATORS, key="released"),
        Route("list_roles", "GET", "/roles", operator.ListRoles, READERS),
        Route("set_role", "PUT", "/roles/{role}", operator.SetRole, OPERATORS),
        Route("list_groups", "GET", "/groups", operator.ListGroups, READERS),
        Route("change_group", "POST", "/groups/{group}", operator.ChangeGroup, OPERATORS),
    ],
    "catalog": [
        Route("list_entries", "GET", "/catalog", catalog.ListEntries, ANYBODY,
              order=lambda entry: f"{name_key(entry.name)}\0{entry.owner or ''}"),
        Route("add", "POST", "/catalog", catalog.Add, OPERATORS),
        Route("get_entry", "GET", "/catalog/{name}", catalog.GetEntry, ANYBODY),
        Route("history", "GET", "/catalog/{name}/history", catalog.ListVersions, ANYBODY,
              order=lambda entry: f"{entry.version:010}"),
        Route("diff", "GET", "/catalog/{name}/diff", catalog.Compare, ANYBODY),
        Route("retire", "POST", "/catalog/{name}/retire", catalog.Retire, OPERATORS),
        Route("search", "GET", "/search", catalog.Search, ANYBODY),
        Route("match", "POST", "/match", catalog.Match, ANYBODY, repeatable=True),
        Route("list_proposals", "GET", "/proposals", catalog.ListProposals, READERS,
              order=lambda proposal: _in_time(proposal.proposed_at, proposal.id)),
        Route("propose", "POST", "/proposals", catalog.Propose, WORKERS),
        Route("get_proposal", "GET", "/proposals/{proposal_id}", catalog.GetProposal, READERS),
        Route("accept", "POST", "/proposals/{proposal_id}/accept", catalog.Accept, OPERATORS),
        Route("reject", "POST", "/proposals/{proposal_id}/reject", catalog.Reject, OPERATORS),
    ],
    "audit": [
        Route("list_runs", "GET", "/runs", audit.ListRuns, ANYBODY),
        Route("run_log", "GET", "/runs/{run_id}/log", audit.ReadLog, ANYBODY,
              order=lambda entry: f"{entry.number:010}"),
        Route("run_calls", "GET", "/runs/{run_id}/calls", audit.ListCalls, ANYBODY),
        Route("attachment", "GET", "/runs/{run_id}/attachments/{which}", audit.ReadAttachment,
              ANYBODY),
        Route("provenance", "GET", "/runs/{run_id}/provenance", audit.ReadProvenance, ANYBODY),
        Route("replay", "GET", "/runs/{run_id}/replay", audit.ReplayRun, READERS),
        Route("replay_session", "GET", "/sessions/{session}/replay", audit.ReplaySession, READERS),
        Route("export", "GET", "/runs/{run_id}/export", audit.Export, READERS, key="text"),
        Route("stats", "GET", "/stats", audit.Stats, READERS, slow=True),
        Route("read_feed", "GET", "/feed", audit.ReadFeed, READERS),
        Route("feed_end", "GET", "/feed/end", audit.FeedEnd, READERS, key="cursor"),
        Route("find_cursor", "GET", "/feed/cursor", audit.FindCursor, READERS, key="cursor"),
        Route("stored_rows", "GET", "/stored-rows", ReadStoredRows, READERS),
        Route("verify", "GET", "/verify", audit.Verify, READERS, slow=True),
        Route("erase", "POST", "/runs/{run_id}/erase", audit.Erase, OPERATORS, slow=True),
        Route("erase_session", "POST", "/sessions/{session}/erase", audit.EraseSession, OPERATORS,
              slow=True),
    ],
}
# fmt: on

ROUTE_OF = {route.operation: route for routes in ROUTES.values() for route in routes}
