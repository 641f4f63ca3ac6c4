"""Whether a call that went wrong plainly failed (False), or may have had its effect (None)."""

import re

Ending = tuple[bool | None, object]  # whether a call worked, if that is known, and its result

_CUT_OFF = re.compile(
    r"(?i)timed?.?out|deadline|interrupt|abort|killed|disconnect|broken.?pipe|bad gateway|"
    r"(connection|transport|socket|session).{0,20}(error|closed|reset|lost|hang|terminated)|"
    r"(read|write|network|protocol)error|cancell?(ation|ed)error|fetch failed|ECONNRESET|"
    r"(lost|closed|dropped) (the )?connection|unexpected.?eof|eof.?error|premature.?close|"
    r"incomplete.?read|badstatusline|(payload|chunkedencoding|decoding|jsondecode)error|"
    r"Error executing tool [\w.-]+:? *(['\"]|$)"  # with no reason, which is how MCP hides a crash
)
_TIMED_OUT, _SIGNALLED = 124, 128  # exit codes, of `timeout` and of a shell


def after_failure(said: object) -> bool | None:
    text = str(said)
    return None if _CUT_OFF.search(f"{text[:1000]}\n{text[-1000:]}") else False


def after_exit(code: int | None, output: object = "") -> bool | None:
    if code is None or code == _TIMED_OUT or not 0 <= code < _SIGNALLED:
        return None
    return code == 0 or after_failure(output)


def after_error(error: BaseException) -> bool | None:
    """Libraries wrap a timeout in errors of their own, so its causes count too."""
    errors = [error]
    for each in errors:
        causes = each.__cause__, each.__context__, *getattr(each, "exceptions", ())
        errors += [c for c in causes if isinstance(c, BaseException) and c not in errors]
        kinds = [kind.__name__ for kind in type(each).__mro__]

        if not isinstance(each, Exception) or after_failure(f"{kinds} {each}") is None:
            return None
    return False
