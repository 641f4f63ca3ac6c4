"""A command's output on its way to the log: secrets masked, and only the head and tail kept."""

from collections.abc import Callable

from bythebook import credentials, masking
from bythebook.domain.limits import OUTPUT_BYTES
from bythebook.masking import MASK

_END_BYTES = OUTPUT_BYTES // 2 - 32  # which leaves room to say how much was left out
_MARGIN = 1024  # kept past each end until it is masked, so that no cut leaves a bit of a secret
_SHORTEST_CUT_OFF = 6  # characters


class Transcript:
    def __init__(self, secrets: masking.Secrets, show: Callable[[str], None] | None) -> None:
        self._secrets = secrets
        self._live = _Live(self._secrets, show) if show else None
        self._kept = _END_BYTES + _MARGIN + self._secrets.reach
        self._head = b""
        self._tail = b""
        self._size = 0

    def write(self, text: str) -> None:
        if self._live and text:
            self._live.write(text)
        data = text.encode(errors="replace")
        room = self._kept - len(self._head)
        self._size += len(data)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-self._kept :]

    def close(self) -> str:
        if self._live:
            self._live.close()
        if left_out := self._size - len(self._head) - len(self._tail):
            head = self._secrets.mask(self._head.decode(errors="ignore")).encode()
            tail = self._masked_to_the_end(self._tail)
            size = len(head) + left_out + len(tail)
            head, tail = head[:-_MARGIN], tail[_MARGIN:]
        else:
            whole = self._masked_to_the_end(self._head + self._tail)
            size, head, tail = len(whole), whole[:_END_BYTES], whole[_END_BYTES:]
        head, tail = head[:_END_BYTES], tail[-_END_BYTES:]
        left_out = size - len(head) - len(tail)
        gap = f"\n[... {left_out:,} bytes left out ...]\n".encode() if left_out else b""
        return (head + gap + tail).decode(errors="ignore")

    def _masked_to_the_end(self, data: bytes) -> bytes:
        text = data.decode(errors="ignore")
        return masking.masked(text, _last_spans(self._secrets, text)).encode()


class _Live:
    """Shows output as it comes. An ending that could begin a secret waits for what follows."""

    def __init__(self, secrets: masking.Secrets, show: Callable[[str], None]) -> None:
        self._secrets = secrets
        self._show = show
        self._text = ""  # the last of what was shown, and then what waits
        self._shown = 0
        self._in_secret = False

    def write(self, text: str) -> None:
        self._text += text
        start = max(len(self._text) - self._secrets.reach, 0)
        cut = start + credentials.undecided(self._text[start:])
        cut = min(cut, self._secrets.undecided(self._text))
        self._release(cut, self._secrets.spans(self._text))

    def close(self) -> None:
        self._release(len(self._text), _last_spans(self._secrets, self._text))

    def _release(self, cut: int, spans: list[credentials.Span]) -> None:
        start = self._shown
        if cut <= start:
            return
        spans = [(max(a - start, 0), b - start) for a, b in spans if a < cut and b > start]
        text = masking.masked(self._text[start:cut], spans)
        if self._in_secret and spans and spans[0][0] == 0:
            text = text.removeprefix(MASK)
        self._in_secret = bool(spans) and spans[-1][1] >= cut - start
        self._shown = min(cut, self._secrets.reach)
        self._text = self._text[cut - self._shown :]
        if text:
            self._show(text)


def _last_spans(secrets: masking.Secrets, text: str) -> list[credentials.Span]:
    """A command that is ended in mid-line may leave the start of a secret."""
    spans, begun = secrets.spans(text), secrets.undecided(text)
    if len(text) - begun < _SHORTEST_CUT_OFF or text.endswith("\n"):
        return spans
    begun = min([begun, *(start for start, end in spans if end >= begun)])
    return [*(span for span in spans if span[1] < begun), (begun, len(text))]
