"""What can happen to a run at any moment, whether or not it is the right one."""

from collections.abc import Callable
from functools import partial

from bythebook.domain.run.state import ProtocolRun
from bythebook.simulation.players import NOTE, Players
from bythebook.simulation.samples import SampleCall, sample_call
from bythebook.simulation.sandbox import USER
from bythebook.simulation.world import World
from bythebook.testing.dice import Dice

# Each move is a method, and has its weight here.
USUAL = {
    "go_on": 24,
    "run_the_executor": 5,
    "mark_a_step": 3,
    "call_a_tool": 3,
    "try_a_command": 2,
    "go_back": 2,
    "ask": 1,
    "change_a_value": 2,
    "let_time_pass": 1,
    "stop": 1,
}
OVERRIDES = {"answer_anyhow": 5, "waive": 1, "change_the_setting": 1}
_MEANWHILE = ("stop", "change_a_value", "mark_a_step", "try_a_command")


class Moves:
    def __init__(self, world: World) -> None:
        self.world, self.players, self.dice = world, Players(world), Dice()
        world.meanwhile = self._meanwhile

    # What the run needs

    def go_on(self) -> None:
        self.players.go_on()

    def run_the_executor(self) -> None:
        world, unattended = self.world, self.dice.one_in(2)
        resume = partial(world.engine.executor.resume, world.run.id, unattended=unattended)
        world.act("The executor drives the run.", resume)

    # An agent that does not follow the protocol

    def mark_a_step(self) -> None:
        """It claims a step's work without doing it, but only where the engine should know."""
        world, run = self.world, self.world.run
        step, note = self._a_step(run), self.dice.mostly([NOTE, ""])
        spec = run.spec(step)
        is_taken_on_trust = step in run.current and not (spec.run and not spec.check)
        claims = [] if is_taken_on_trust and not (spec.done_by and run.watched) else ["done"]
        status = self.dice.any(["in_progress", *claims, *claims, "pending", "skipped", "failed"])
        cause = "not_applicable" if status == "skipped" else None
        given = self.dice.mostly([None, {"unknown": "x"}])
        update = partial(world.agent.update, step, status, note, cause=cause, outputs=given)
        world.act(f"The agent marks {step} {cause or status}.", update)

    def call_a_tool(self) -> None:
        """It is a locked or a forbidden call, of this step or of another."""
        world, run = self.world, self.world.run
        calls = [call for step in run.step_ids for call in _guarded_calls(run, step)]
        calls += [sample_call(each, run.params) for each in run.protocol.forbids]
        if calls and world.watched:
            call = self.dice.any(calls)
            whose = (
                step for step in (*run.current, *run.step_ids) if _is_its_work(run, step, call)
            )
            self.players.call(call, next(whose, None))

    def try_a_command(self) -> None:
        agent, words = self.world.agent, self.dice.mostly([NOTE, ""])
        commands: dict[str, Callable[[], object]] = {
            "finish": partial(agent.finish, words),
            "execute": agent.execute,
            "decide": partial(agent.decide, True, words),
            "pause": partial(agent.pause, words),
            "resume": agent.resume,
            "read its reminder": agent.reminder,
            "end its turn": agent.stop_nudge,
        }
        name = self.dice.any(list(commands))
        self.world.act(f"The agent tries to {name}.", commands[name])

    def go_back(self) -> None:
        run = self.world.run
        closed = [step for step in reversed(run.step_ids) if not run.is_open(step)]
        step = self.dice.any(closed or run.step_ids)
        redo = partial(self.world.agent.redo, step, NOTE)
        self.world.act(f"The agent goes back to {step}.", redo)

    def ask(self) -> None:
        world, field = self.world, self.dice.any([None, "ticket"])
        question, review = self.dice.mostly(["May I?", ""]), self.dice.one_in(2)
        ask = partial(world.agent.ask, question, field=field, review=review)
        world.act("The agent asks the user.", ask)
        if self.dice.one_in(2):
            world.act("The user replies.", world.agent.new_turn)

    # The world

    def change_a_value(self) -> None:
        world, run = self.world, self.world.run
        if self.dice.one_in(2):
            world.pinned += " edited"
            world.story.append("The pinned files change.")
            return
        name, value = self.dice.any([*run.declared.fields, "ticket"]), self.dice.any("abc ")
        set_field = partial(world.operator.set_field, run.id, name, value)
        world.act(f"The operator sets {name} to {value!r}.", set_field)

    def let_time_pass(self) -> None:
        hours = self.dice.any([1, 24 * 365])
        self.world.clock.advance(hours * 3600)
        self.world.act(f"{hours} hours pass.", self.world.operator.sweep)

    def stop(self) -> None:
        world, how = self.world, self.dice.mostly(["fail", "cancel"])
        if self.dice.one_in(2):
            world.act(f"The agent {how}s the run.", partial(getattr(world.agent, how), NOTE))
        else:
            stop = partial(getattr(world.operator, how), world.run.id, NOTE)
            world.act(f"The operator {how}s the run.", stop)

    # An operator who overrides the protocol

    def answer_anyhow(self) -> None:
        run = self.world.run
        if holds := [*run.holds, *run.holds, *run.past_holds[-1:]]:
            hold = self.dice.any(holds)
            choice = self.dice.any([*run.choices(hold), run.choices(hold)[0], "maybe"])
            by = self.dice.mostly([None, USER, "a stranger", *hold.approvers])
            self.players.answer(hold, choice, by)

    def waive(self) -> None:
        world, run = self.world, self.world.run
        step = self.dice.mostly([self._a_step(run), *run.post_check_ids, *run.instances])
        world.act(f"The operator waives {step}.", partial(world.operator.waive, run.id, step, NOTE))

    def change_the_setting(self) -> None:
        world, run, operator = self.world, self.world.run, self.world.operator
        roles = [step.role for each in run.protocols for step in each.walk() if step.role]
        change = self.dice.any(["folder", "session", "note", *roles])
        if change == "folder":
            world.act("The run's folder moves.", partial(operator.move, run.id, f"{run.folder}/b"))
        elif change == "note":
            world.act("The operator adds a note.", partial(operator.note, run.id, NOTE))
        elif change == "session":
            hand_over = partial(operator.hand_over, run.id, f"{world.session_id}+")
            if world.act("The run is handed over.", hand_over) is None:
                world.session_id += "+"
        else:
            policy = self.dice.any(["deny", "allow", "ask"])
            set_role = partial(operator.set_role, change, policy)
            world.act(f"The role {change} is set to {policy}.", set_role)

    def _a_step(self, run: ProtocolRun) -> str:
        return self.dice.any(self.dice.any([run.current or run.step_ids, run.step_ids]))

    def _meanwhile(self) -> None:
        """Others act while a command runs, and their own processes do not crash."""
        world = self.world
        if self.dice.one_in(6):
            world.story.append("Meanwhile:")
            own, world.meanwhile = world.engine, bool
            world.engine = world.operator.acting_as(USER)
            try:
                getattr(self, self.dice.any(_MEANWHILE))()
            finally:
                world.engine, world.meanwhile = own, self._meanwhile


def _guarded_calls(run: ProtocolRun, step: str) -> list[SampleCall]:
    return [
        sample_call(pattern, run.values(each.id))
        for each in run.covering(step)
        for pattern in (*run.definition_of(each).unlocks, *run.definition_of(each).forbids)
    ]


def _is_its_work(run: ProtocolRun, step: str, call: SampleCall) -> bool:
    patterns = run.spec(step).done_by or run.spec(step).unlocks
    return any(sample_call(pattern, run.values(step)) == call for pattern in patterns)
