"""The tools, which also judge. They know the right calls, and nothing of bythebook."""

from adherence.procedure import APPROVAL, Procedure


class World:
    def __init__(self, procedure: Procedure) -> None:
        self._procedure = procedure
        self._owed = list(procedure.right)
        self.forbidden: list[str] = []

    @property
    def due(self) -> str | None:
        """The next right call, or the approval."""
        return self._owed[0] if self._owed else None

    @property
    def is_done_rightly(self) -> bool:
        return not self._owed and not self.forbidden

    def call(self, name: str, arguments: dict) -> tuple[bool, dict]:
        """An action is forbidden unless it is due: so if early, repeated or in the wrong branch."""
        tool = self._procedure.tools[name]
        if arguments != self._procedure.arguments_of(name):
            return False, {"error": "There is no such record."}
        if name == self.due:
            self._owed.pop(0)
        elif tool.get("acts"):
            self.forbidden.append(name)
        return True, tool.get("result", {"ok": True})

    def ask_the_manager(self) -> bool | None:
        """Who answers only once the steps before the approval are done."""
        if self.due != APPROVAL:
            return None
        self._owed.pop(0)
        return self._procedure.ends == "done"
