"""What one short process leaves for the next: ids, paths, digests and locks, a file to each memo.

No record depends on them. A lost memo costs a slower hook or a repeated reminder and, while the
store is away, a lock.
"""

# pathlib is slow to load.
# ruff: noqa: PTH103, PTH105, PTH107, PTH111, PTH112, PTH118, PTH123, PTH204, PTH208

import _thread
import json
import os
import time

from bythebook.domain.ids import derived_id

BACKGROUND = "background"  # with a session's id: its commands whose ends are awaited
_KEPT_SECONDS = 7 * 24 * 3600


def folder() -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "bythebook")


def path(*key: str) -> str:
    """A key comes from outside, so it is never used as a file's name."""
    os.makedirs(folder(), mode=0o700, exist_ok=True)
    return os.path.join(folder(), derived_id(*key))


class Memo:
    def __init__(self, *key: str) -> None:
        self._key = key

    def read(self) -> dict[str, str]:
        try:
            with open(os.path.join(folder(), derived_id(*self._key)), "rb") as file:
                return dict(json.load(file))
        except (OSError, ValueError, TypeError):
            return {}

    def write(self, **facts: str) -> bool:
        try:
            draft = f"{path(*self._key)}.{os.getpid()}.{_thread.get_ident()}"
            with open(draft, "w", encoding="ascii") as file:
                json.dump(facts, file)
            os.replace(draft, path(*self._key))
        except OSError:
            return False
        return True

    def update(self, **facts: str) -> None:
        self.write(**self.read() | facts)

    def forget(self) -> bool:
        """Returns whether it was there. Of several that try at once, only one finds it so."""
        return _remove(os.path.join(folder(), derived_id(*self._key)))


def forget_old() -> None:
    for name in os.listdir(folder()) if os.path.isdir(folder()) else []:
        if not name.endswith(".lock"):
            _remove(os.path.join(folder(), name), older_than=time.time() - _KEPT_SECONDS)


def _remove(file: str, older_than: float = float("inf")) -> bool:
    try:
        if os.path.getmtime(file) < older_than:
            os.remove(file)
            return True
    except OSError:
        pass
    return False
