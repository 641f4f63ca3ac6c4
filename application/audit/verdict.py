"""What a verify found, and what it could not have found."""

from dataclasses import dataclass, field
from enum import StrEnum

from bythebook.audit.links import Chain
from bythebook.domain.errors import BrokenChain
from bythebook.persistence.store import Head
from bythebook.projections.views import View

MOST_FINDINGS = 1000


class Integrity(StrEnum):
    INTACT = "intact"
    UNSIGNED_TAIL = "unsigned_tail"  # intact, with events that came after the checkpoint
    BROKEN = "broken"


@dataclass
class Finding(View):
    stream_id: str
    version: int
    problem: str

    def __str__(self) -> str:
        return f"stream {self.stream_id}, version {self.version}: {self.problem}"


@dataclass
class Verdict(View):
    status: Integrity = Integrity.INTACT
    findings: list[Finding] = field(default_factory=list)
    unlisted_findings: int = 0  # those beyond the first thousand
    streams: int = 0  # like the next three, it counts only those whose chains are whole
    events: int = 0
    erased_streams: int = 0
    unsigned_events: int = 0
    not_proven: list[str] = field(default_factory=list)
    exported_runs: int = 0  # how many a bundle holds

    @property
    def ok(self) -> bool:
        return self.status is not Integrity.BROKEN


def note_break(verdict: Verdict, broken: BrokenChain) -> None:
    verdict.status = Integrity.BROKEN
    if len(verdict.findings) < MOST_FINDINGS:
        verdict.findings.append(Finding(broken.stream_id, broken.version, broken.problem))
    else:
        verdict.unlisted_findings += 1


def note_chain(verdict: Verdict, chain: Chain, signed: Head) -> None:
    verdict.streams += 1
    verdict.events += chain.head.version
    verdict.erased_streams += chain.erased
    verdict.unsigned_events += chain.head.version - signed.version
