"""What `doctor` has to say."""

from dataclasses import dataclass
from typing import Literal


@dataclass
class Finding:
    check: str
    status: Literal["ok", "warning", "problem"]
    text: str  # for anything but "ok", the cause and the fix
