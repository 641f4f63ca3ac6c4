"""The exact document that a run froze, who published it, and how today's differs."""

import difflib
from dataclasses import dataclass
from datetime import datetime

from bythebook import wiring
from bythebook.audit import history
from bythebook.audit.archive import Archive
from bythebook.audit.verifying import check_frozen
from bythebook.domain.catalog.entries import SourceFile
from bythebook.domain.run.state import ProtocolRun
from bythebook.projections.views import View


@dataclass
class Provenance(View):
    name: str
    version: int
    content_hash: str
    added_by: str  # the operator who added this version, or accepted its proposal
    added_at: datetime
    added_via: str
    proposed_by: str | None
    text: str  # the document that ran, in the protocol format
    current_version: int
    diff: str  # unified, from the version that ran to the current one
    source: SourceFile | None = None

    @property
    def headline(self) -> str:
        how = f"proposed by {self.proposed_by} and accepted" if self.proposed_by else "added"
        return f"Version {self.version}, {how} by {self.added_by} via {self.added_via}"


def of_run(archive: Archive, run: ProtocolRun) -> Provenance:
    published = history.versions(run.protocol_id, history.read(archive, run.protocol_id))
    check_frozen(run.id, run, published)
    ran, current = published[run.version], published[max(published)]
    text = wiring.write_document(run.protocol)
    diff = difflib.unified_diff(
        text.splitlines(),
        wiring.write_document(current.document).splitlines(),
        f"version {ran.version}",
        f"version {current.version}",
        lineterm="",
    )
    return Provenance(
        ran.name,
        ran.version,
        ran.content_hash,
        ran.added_by,
        ran.added_at,
        ran.added_via,
        ran.origin.proposed_by,
        text,
        current.version,
        "\n".join(diff),
        ran.origin.source,
    )
