"""How far a reader of the event feed has got, such as the sender of one URL's webhooks."""

from typing import NamedTuple

from bythebook.domain.events import Aggregate, Decision, Event, EventMetadata


class Bookmark(NamedTuple):
    cursor: str | None = None


BOOKMARK = Aggregate("Bookmark", Bookmark, Bookmark())


class Moved(Event, topic="Bookmark.Moved"):
    """A server that follows the feed has handled it up to this cursor."""

    cursor: str

    def mutate(self, _: Bookmark) -> Bookmark:
        return Bookmark(self.cursor)


def move(bookmark: Bookmark, old: str | None, new: str, metadata: EventMetadata) -> Decision:
    """If another server has moved it since, that stands, so it never goes back."""
    if bookmark.cursor == old:
        yield Moved(**metadata, cursor=new)
