"""What it means for an engine to agree with the model."""

from collections import Counter

from model.runs import OPEN


def check(world, engine):
    _check_catalog(world, engine.catalog)
    runs = {run.id: run for run in engine.runs(200)}
    _learn_ids(world.runs, runs)
    for run in world.runs:
        _check_run(run, runs[run.id])
    assert {hold.id for hold in engine.holds()} == {h.id for r in runs.values() for h in r.holds}
    running = Counter(run.session for run in runs.values() if run.status == "running")
    for session in world.sessions:
        assert running[session.id] == bool(session.run)
        _check_session(session, engine.session(session.id))


def check_history(world, cold, warm):
    """Replaying from the first event, loading a snapshot and following along give one state."""
    for run in world.runs:
        _check_run(run, cold.audit.replay(run.id).run)
        assert cold.run(run.id) == warm.run(run.id)
        if run.erased:
            assert "private" not in repr([cold.audit.log(run.id), warm.run(run.id)])
    verdict = cold.audit.verify()
    assert verdict.ok, verdict.findings


def id_of(hold, run, engine):
    """Holds that look alike are told apart by their order."""
    alike = [each for each in run.holds if _looks(each) == _looks(hold)]
    real = [each for each in engine.run(run.id).holds if _real_looks(each) == _looks(hold)]
    return real[alike.index(hold)].id


def _learn_ids(modelled, real_ids):
    """The engine makes up ids. A command adds one thing at most, so there is no doubt which."""
    for new in modelled[-1:]:
        if new.id is None:
            (new.id,) = set(real_ids) - {each.id for each in modelled}
    assert {each.id for each in modelled} == set(real_ids)


def _check_catalog(world, catalog):
    versions = {entry.name: entry.version for entry in world.entries if entry.version}
    assert {entry.name: entry.version for entry in catalog.list()} == versions
    proposals = {proposal.id: proposal.status for proposal in catalog.proposals(None)}
    _learn_ids(world.proposals, proposals)
    assert proposals == {proposal.id: proposal.status for proposal in world.proposals}


def _check_run(run, real):
    assert (real.name, real.version, real.session) == (run.entry.name, run.version, run.session.id)
    assert (real.status, real.ended_at is None) == (run.status, run.running)
    assert run.last_words in (None, real.report or real.reason)
    assert Counter(map(_real_looks, real.holds)) == Counter(map(_looks, run.holds))
    _check_steps(run.steps, real.steps)
    if real.status == "done":
        assert all(step.evidence for step in real.steps + real.post_checks)


def _check_session(session, real):
    _check_steps(session.plan, real.todo())
    assert real.scratchpad.read() == session.scratchpad
    if run := session.run:
        closed = sum(step.status not in OPEN for step in run.steps)
        assert f"{closed} of {len(run.steps)}" in real.reminder()
    else:
        assert real.reminder() is None


def _check_steps(steps, real):
    assert [(s.text, s.run_id, s.status, s.skip_cause, s.evidence == "proven") for s in real] == [
        (s.title, s.run and s.run.id, s.status, s.cause, s.proven) for s in steps
    ]
    for step, found in zip(steps, real, strict=True):
        assert step.note in (None, found.validation)


def _looks(hold):
    return hold.kind, hold.step and hold.step.id, hold.asked


def _real_looks(hold):
    return hold.kind, hold.step_id, hold.asked_by_agent
