"""What a model has been told. A hook cannot see the history, so it keeps a digest of each line."""

from zlib import crc32

from bythebook.projections.repeats import is_news


def digests(*texts: str) -> str:
    lines = (line for text in texts for line in text.splitlines())
    return " ".join(f"{crc32(line.encode(errors='replace')):08x}" for line in lines)


def lack(told: str, run_id: str, reminder: str, just_said: list[str]) -> bool:
    """Whether the reminder says more than the lines with these digests, and the latest replies."""
    heading, *lines = reminder.splitlines()
    known = [heading] if digests(run_id) in told else []
    known += [line for line in lines if digests(line) in told]
    return is_news(reminder, [*known, *just_said])
