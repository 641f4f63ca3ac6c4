"""Declaring an operation, and taking it from its caller to the store."""

from bythebook.dispatch.arguments import (
    Id,
    Limited,
    Name,
    Reason,
    RequestId,
    Sent,
    Text,
    Unsent,
    Verbatim,
)
from bythebook.dispatch.dispatcher import Dispatcher, local
from bythebook.dispatch.facade import Facade, in_session, operation
from bythebook.dispatch.policy import ALL_BUT_APPROVERS, OPERATORS, READERS, WORKERS
from bythebook.dispatch.transaction import Transaction
from bythebook.dispatch.transport import SessionContext, Transport

__all__ = [
    "ALL_BUT_APPROVERS",
    "OPERATORS",
    "READERS",
    "WORKERS",
    "Dispatcher",
    "Facade",
    "Id",
    "Limited",
    "Name",
    "Reason",
    "RequestId",
    "Sent",
    "SessionContext",
    "Text",
    "Transaction",
    "Transport",
    "Unsent",
    "Verbatim",
    "in_session",
    "local",
    "operation",
]
