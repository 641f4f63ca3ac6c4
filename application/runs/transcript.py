"""A command's output on its way to the log: secrets masked, and only the head and tail kept."""

from collections.abc import Callable, Iterable

from bythebook.domain.limits import OUTPUT_BYTES

MASK = "***"
_END_BYTES = OUTPUT_BYTES // 2 - 32  # which leaves room to say how much was left out


def masked(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


class Transcript:
    def __init__(self, secrets: Iterable[str], show: Callable[[str], None] | None) -> None:
        self._secrets = list(secrets)
        self._show = show
        self._undecided = ""
        self._head = b""
        self._tail = b""
        self._size = 0

    def write(self, text: str) -> None:
        """A secret may arrive in pieces, so an ending that could begin one is held back."""
        text = self._undecided + text
        cut = min((_start_of_partial(text, s) for s in self._secrets), default=len(text))
        cut = _outside_secrets(text, cut, self._secrets)
        self._undecided = text[cut:]
        self._keep(masked(text[:cut], self._secrets))

    def close(self) -> str:
        self._keep(masked(self._undecided, self._secrets))
        self._undecided = ""
        left_out = self._size - len(self._head) - len(self._tail)
        gap = f"\n[... {left_out:,} bytes left out ...]\n".encode() if left_out else b""
        return (self._head + gap + self._tail).decode(errors="ignore")

    def _keep(self, text: str) -> None:
        if text and self._show:
            self._show(text)
        data = text.encode(errors="replace")
        room = _END_BYTES - len(self._head)
        self._size += len(data)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-_END_BYTES:]


def _start_of_partial(text: str, secret: str) -> int:
    starts = range(max(len(text) - len(secret) + 1, 0), len(text))
    return next((start for start in starts if secret.startswith(text[start:])), len(text))


def _outside_secrets(text: str, cut: int, secrets: list[str]) -> int:
    """Moves a cut back until it splits no whole secret, as when one ends the way it begins."""
    for secret in secrets:
        start = text.find(secret, max(cut - len(secret) + 1, 0), cut + len(secret) - 1)
        if 0 <= start < cut:
            return _outside_secrets(text, start, secrets)
    return cut
