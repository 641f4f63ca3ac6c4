"""Showing a run at a terminal while the executor drives it."""

import os
import threading
from functools import partial

from bythebook.adapters.cli import render
from bythebook.adapters.cli.terminal import say
from bythebook.domain.text import one_line
from bythebook.projections.views import Run, Step
from bythebook.runs.worker import Watcher

_LONGEST_UNFINISHED = 4096


class Progress(Watcher):
    """Each line of output is marked with its step, as a group's output is interleaved."""

    def __init__(self, run: Run, to_stderr: bool) -> None:
        self.at_terminal = os.isatty(0) and os.isatty(1) and not to_stderr
        self._steps = len(run.steps)
        self._say = partial(say, err=to_stderr)
        self._unfinished: dict[int, str] = {}  # by running step: the part of a line not yet shown
        self._prompting = False  # the terminal's last line is a command's, and has not ended
        self._waits: list[str] = []
        self._lock = threading.Lock()

    def started(self, step: Step, attempt: int) -> None:
        again = f" (attempt {attempt})" if attempt > 1 else ""
        count = f"/{self._steps}" if step.index <= self._steps else ""  # a run may grow
        with self._lock:
            self._end_line(step)
            self._unfinished[step.index] = ""
            self._say(f"[{step.index}{count}] {one_line(step.text)}{again}", bold=True)

    def output(self, step: Step, text: str) -> None:
        with self._lock:
            text = self._unfinished[step.index] + text.replace("\r\n", "\n").replace("\r", "\n")
            *lines, rest = text.split("\n")
            for line in lines:
                self._show(step, line)
            may_be_a_prompt = self.at_terminal and len(self._unfinished) == 1
            if rest and (may_be_a_prompt or len(rest) > _LONGEST_UNFINISHED):
                self._show(step, rest, whole=not may_be_a_prompt)
                rest = ""
            self._unfinished[step.index] = rest

    def ended(self, step: Step) -> None:
        colour = {"done": "green", "failed": "red"}.get(step.status, "yellow")
        with self._lock:
            self._end_line(step)
            self._say(render.step_line(step), fg=colour)

    def waiting(self, run: Run) -> None:
        lines = [line for hold in run.holds for line in render.hold_lines(hold)]
        if run.due_at and not run.holds:
            lines = [f"Waiting until {render.when(run.due_at)}."]
        if lines != self._waits:
            self._say("\n".join(lines), fg="yellow")
            self._waits = lines

    def _show(self, step: Step, text: str, whole: bool = True) -> None:
        self._say(text if self._prompting else f"  {step.index} | {text}", nl=whole)
        self._prompting = not whole

    def _end_line(self, step: Step) -> None:
        if (rest := self._unfinished.pop(step.index, "")) or self._prompting:
            self._show(step, rest)
