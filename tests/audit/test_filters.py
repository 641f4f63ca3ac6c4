import csv
import io
import json
import subprocess
from pathlib import Path

import pytest

from bythebook import verify_bundle
from support.helpers import BYTHEBOOK, protocol, refused, sql
from support.server import Served
from support.tampering import found

MIGRATE = protocol(
    "Tell support",
    {"title": "Apply it", "approval": {"count": 2}},
    name="Migrate",
    params={"env": {}, "shards": {"default": "4"}},
)
on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


@pytest.fixture
def runs(engine):
    """The ids of four runs, oldest first."""
    engine.catalog.add(MIGRATE)

    def migrate(session, env, *approvers, applies=True):
        chat = engine.session(session)
        run = chat.start("Migrate", {"env": env}, requested_by="rita")
        if applies:
            chat.update(1, "done", "told")
        else:
            chat.update(1, "skipped", "=no customers", cause="not_applicable")
        for person in approvers:
            engine.answer(chat.status().holds[0].id, "approve", by=person)
        if len(approvers) == 2:
            chat.update(2, "done", "applied")
            chat.finish("done")
        return run.id

    return [
        migrate("a", "production", "Ben", "cho"),
        migrate("b", "staging", "dan", "cho", applies=False),
        migrate("c", "production", "ben", "dan", applies=False),
        migrate("d", "production=eu", "ben"),
    ]


def test_each_filter_and_their_combinations(engine, runs, clock):
    production = {"env": "production"}
    cases = [
        ({"params": production}, [2, 0]),
        ({"params": {"env": "production=eu", "shards": 4}}, [3]),
        ({"params": {"env": "prod"}}, []),
        ({"params": {"shards": "production"}}, []),
        ({"approved_by": "BEN"}, [3, 2, 0]),
        ({"approved_by": "rita"}, []),
        ({"held": True}, [3]),
        ({"held": False, "approved_by": "ben"}, [2, 0]),
        ({"held": True, "approved_by": "cho"}, []),
        ({"deviated": True}, [2, 1]),
        ({"deviated": False}, [3, 0]),
        ({"deviated": False, "params": production}, [0]),
        ({"deviated": True, "params": production, "protocol": "Migrate", "status": "done"}, [2]),
        ({"params": production, "limit": 1}, [2]),
        ({"params": production, "after": runs[2]}, [0]),
        ({"params": production, "until": engine.run(runs[1]).started_at}, [0]),
    ]
    with Served(engine) as server:
        for client in (engine, server.remote("eve", "auditor")):
            for wanted, numbers in cases:
                listed = [run.id for run in client.audit.runs(**wanted).items]
                assert listed == [runs[number] for number in numbers], wanted
        assert server.remote("ben").audit.runs(approved_by="ben").items == []
    assert engine.audit.verify().findings == []


def test_an_erased_value_is_not_found_and_leaves_no_digest(engine, db, runs):
    engine.audit.erase(runs[0], "asked to")
    for _ in ("as erased", "as rebuilt"):
        assert [run.id for run in engine.audit.runs(params={"env": "production"}).items] == [
            runs[2]
        ]
        assert engine.audit.runs(params={"env": "[erased]"}).items == []
        tags = sql(db, "SELECT tag FROM bythebook_run_tags WHERE run_id = ?", runs[0])
        assert sorted(tags) == [("approver ben",), ("approver cho",), ("user ana",)]
        engine.audit.rebuild()


def test_a_run_is_found_by_everybody_who_has_had_it(engine, runs):
    engine.hand_over(runs[3], "night", user="bo")
    for status in (None, "running"):
        for user in ("ana", "bo"):
            run = engine.audit.runs(user=user, status=status).items[0]
            assert (run.id, run.started_by, run.user) == (runs[3], "ana", "bo")


@on_sqlite
@pytest.mark.parametrize(
    "given",
    [{"params": ["a"]}, {"params": {"a": None}}, {"approved_by": ""}, {"held": "perhaps"}],
)
def test_a_bad_filter_is_refused(engine, given):
    with refused("invalid_argument"):
        engine.audit.runs(**given)


@on_sqlite
def test_one_command_answers_the_auditor(cli, runs):
    text = cli("runs", "--param", "env=production", "--approved-by", "dan", "--deviated", "--csv")
    (row,) = csv.DictReader(io.StringIO(text))
    assert {name: row[name] for name in list(row)[-9:]} == {
        "watched": "False",
        "started_by": "ana",
        "requested_by": "rita",
        "params": "env=production shards=4",
        "approved_by": "ben; dan",
        "deviated": "True",
        "deviations": "s1 Tell support: not applicable, by ana: =no customers",
        "rollback": "",
        "source": "",
    }
    (_, line) = cli("runs", "--held").splitlines()
    assert (line.split()[3], line.split()[-2]) == ("held", "ben")
    assert len(cli("runs", "--json")) == 4


@on_sqlite
def test_a_run_whose_worker_died_is_listed_as_interrupted(cli, engine):
    engine.catalog.add(protocol({"title": "Die", "run": "kill -9 $WORKER"}))
    shell = f'export WORKER=$$; exec "{BYTHEBOOK}" run Deploy'
    assert subprocess.run(["sh", "-c", shell], capture_output=True).returncode == -9
    assert cli("runs", "--held").splitlines()[1].split()[3] == "interrupted"


@on_sqlite
def test_one_export_covers_a_filter_and_verifies_offline(cli, engine, runs):
    cli("checkpoint", "--out", "signed")
    with Served(engine) as server:
        auditor = server.remote("eve", "auditor")
        assert auditor.audit.export_runs("remote", approved_by="ben") == [runs[3], runs[2], runs[0]]
    cli("export", "--approved-by", "ben", "--out", "runs.jsonl")
    assert Path("remote").read_text() == Path("runs.jsonl").read_text()
    text = cli("verify", "runs.jsonl", "--checkpoint", "signed", "--db", "no/store.db")
    assert "holds 3 runs.\nIntact: " in text
    assert " in 4 streams" in text
    assert "Not proven: That the runs in the file are just those" in text

    head, *lines = Path("runs.jsonl").read_text().splitlines(keepends=True)
    summary = json.loads(lines[1])["summary"]
    assert (summary["requested_by"], summary["approved_by"]) == ("rita", ["ben", "dan"])
    for changed, where in [
        ([lines[0], lines[2]], (runs[2], 1)),
        (lines[:2], (runs[0], 1)),
        ([*lines, lines[0]], (runs[3], 1)),
        ([*lines[:2], lines[2].replace("told", "sold")], (runs[0], 2)),
        ([lines[0].replace('["ben"]', '["eve"]'), *lines[1:]], (runs[3], 4)),
    ]:
        Path("changed").write_text("".join([head, *changed]))
        assert found(verify_bundle("changed")) == [where]


@on_sqlite
def test_an_export_of_many_must_be_meant_and_replaces_only_another(cli, runs):
    Path("notes").write_text("mine")
    assert "was kept" in cli("export", "--all", "--out", "notes", exits=1)
    assert "No run matches" in cli("export", "--approved-by", "eve", "--out", "none", exits=1)
    for arguments in ([], ["--all"], ["--all", "--out", "all.html"], [runs[0], "--held"]):
        cli("export", *arguments, exits=2)
    for _ in range(2):
        assert len(cli("export", "--all", "--out", "all", "--json")["runs"]) == 4


def test_a_date_as_the_end_includes_its_day(engine, cli):
    engine.catalog.add(protocol("Work"))
    run = engine.session("chat").start("Deploy")
    day = run.started_at.astimezone().date()
    assert run.id[:8] in cli("runs", "--since", str(day), "--until", str(day))
    assert run.id[:8] not in cli("runs", "--until", f"{day}T00:00")


def test_a_run_is_held_while_its_agent_waits_for_a_call_s_approval(engine):
    def held(**wanted):
        return [(run.id, run.held) for run in engine.audit.runs(**wanted).items]

    engine.catalog.add(protocol(rules=[{"tool": "refund", "approval": True}]))
    run = engine.session("chat").start("Deploy")
    assert engine.session("chat").before_tool("refund")
    assert (held(held=True), held(), held(held=False)) == ([(run.id, True)], [(run.id, True)], [])
    engine.answer(engine.holds()[0].id, "approve")
    assert (held(held=True), held(held=False)) == ([], [(run.id, False)])
