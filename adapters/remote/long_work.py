"""A session's scratchpad and background tasks on a server."""

from bythebook import wiring
from bythebook.adapters.remote.routes import Remote, Route, read_as, route
from bythebook.projections.tasks import Manifest
from bythebook.sessions.scratchpad import Scratchpad
from bythebook.tasks.settling import Reader
from bythebook.tasks.tasks import Tasks


class RemoteScratchpad(Remote, Scratchpad):
    read = route("GET", "/scratchpad", pick="text")
    write = route("PUT", "/scratchpad", pick="text")
    append = route("POST", "/scratchpad", pick="text")
    clear = route("DELETE", "/scratchpad", pick="text")


class RemoteTasks(Remote, Tasks):
    record = route("POST", "/tasks")
    end_turn = route("POST", "/tasks/end-turn")
    tree = route("GET", "/tasks")

    def settle(self, read: Reader = wiring.read_tasks) -> list[Manifest]:
        """Transcripts are read here, where they are."""
        settling = Route("POST", "/tasks/settle")
        answer = self._line.send(settling, {})
        settled = answer["items"]
        if found := {place: list(read(host, place)) for place, host in answer["unread"].items()}:
            settled += self._line.send(settling, {"found": found})["items"]
        return read_as(list[Manifest], settled)
