"""The bytes of a run's attachments, checked against the digests in its own chain."""

from collections.abc import Sequence

from bythebook.audit import history
from bythebook.audit.archive import Archive
from bythebook.domain import attachments
from bythebook.domain.attachments import Attachment, attachment_id
from bythebook.domain.errors import BrokenChain, Refused
from bythebook.domain.run.state import ProtocolRun
from bythebook.persistence.mapper import decode
from bythebook.persistence.store import ChainedEvent
from bythebook.sessions.attaching import File


def streams_of(run: ProtocolRun) -> dict[str, Attachment]:
    return {attachment_id(run.id, each.sha256): each for each in run.attachments}


def read(archive: Archive, run: ProtocolRun, which: str) -> File:
    found = _find(run, which)
    stream_id = attachment_id(run.id, found.sha256)
    content = content_of(stream_id, history.read(archive, stream_id), found)
    if content is None:
        raise Refused("erased", "The file was erased with its run. The log still has its digest.")
    return File(found.name, content)


def content_of(stream_id: str, rows: Sequence[ChainedEvent], expected: Attachment) -> bytes | None:
    """None once it is erased. The rows are a chain that has been followed."""
    if not rows:
        raise BrokenChain(stream_id, 1, f"the file attached to step {expected.step_id} is missing")
    if rows[0].free_text is None:
        return None
    try:
        content = attachments.joined(map(decode, rows))
    except ValueError:
        raise BrokenChain(stream_id, 1, "it cannot be read") from None
    if attachments.digest_of(content) != expected.sha256:
        problem = f"it is not the file that was attached to step {expected.step_id}"
        raise BrokenChain(stream_id, 1, problem)
    return content


def _find(run: ProtocolRun, which: str) -> Attachment:
    found = [each for each in run.attachments if each.name == which] or [
        each for each in run.attachments if which and each.sha256.startswith(which.lower())
    ]
    if not found:
        raise Refused(
            "no_such_attachment",
            f"Run {run.id[:8]} has no attachment {which!r:.80}. Its log lists those that it has.",
        )
    if len({each.sha256 for each in found}) > 1:
        raise Refused(
            "ambiguous_id", f"More than one attachment is {which!r:.80}. Give its SHA-256."
        )
    return found[0]
