"""Log events, with ids and codes and never free text.

Logging is the host's to set up. Left to itself structlog prints, so until the host configures it
events go to the standard logger "bythebook", which is silent by default.
"""

import logging
import sys

_STANDARD = logging.getLogger("bythebook")
_STANDARD.addHandler(logging.NullHandler())


def may_be_heard(level: int = logging.INFO) -> bool:
    """Found without importing structlog, which would cost a hook a third of its time."""
    return "structlog" in sys.modules or _STANDARD.isEnabledFor(level)


def log(event: str, level: int = logging.INFO, **fields: object) -> None:
    if not may_be_heard(level):
        return
    import structlog  # which, unlike sys.modules, waits for a thread that is still importing it

    if structlog.is_configured():
        structlog.get_logger("bythebook").bind(**fields).log(level, event)
    elif _STANDARD.isEnabledFor(level):
        render = structlog.processors.KeyValueRenderer(key_order=["event"])
        structlog.wrap_logger(_STANDARD, processors=[render]).bind(**fields).log(level, event)
