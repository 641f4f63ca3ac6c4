"""The whole job, on real parts: Postgres, nginx, the command line, Apprise and Chromium."""

import json
import os
import re
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect

from bythebook import Engine
from support.browsing import chromium
from support.helpers import protocol, refused, spawn, sql, topics, wait_until
from support.nginx import nginx
from support.postgres import free_port
from support.server import Receiver

APPLY = 'psql -X -v ON_ERROR_STOP=1 -f change.sql "$TARGET"; echo applied'
PAUSE = "until test -e gate; do sleep 0.05; done"
TERMS = {"by": ["ben", "@dba"], "count": 2, "expires": "4h", "pins": ["*.sql"]}


class Team(ExitStack):
    """A server behind a proxy, a database to migrate, and a checkout for the CI job."""

    def __init__(self, postgres, folder, monkeypatch):
        super().__init__()
        self.db, self.target, self._port = postgres.new_store(), postgres.new_store(), free_port()
        self.engine = self.enter_context(Engine(self.db, user="admin"))
        self.receiver = self.enter_context(Receiver())
        self.url = self.enter_context(nginx(folder / "nginx", self._port))
        monkeypatch.setenv("SSL_CERT_FILE", str(folder / "nginx" / "certificate.pem"))
        monkeypatch.setenv("PATH", f"{postgres.programs}:{os.environ['PATH']}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("BYTHEBOOK_USER")
        self.callback(Path("gate").absolute().touch)
        self._job_token = self.engine.tokens.create("ci", "agent", runs_commands=True)[0]
        sql(self.target, "CREATE TABLE changes (name text)")
        self.write_change("first")
        self._serve()

    def write_change(self, name):
        Path("change.sql").write_text(f"INSERT INTO changes VALUES ('{name}');")

    def changes(self):
        return [name for (name,) in sql(self.target, "SELECT name FROM changes")]

    def token(self, person, role="operator"):
        return self.engine.tokens.create(person, role)[0]

    def as_person(self, person, role="operator"):
        return self.enter_context(Engine(self.url, token=self.token(person, role)))

    def job(self, *words):
        given = {"BYTHEBOOK_DB": self.url, "BYTHEBOOK_TOKEN": self._job_token}
        return self._own(spawn(*words, env=os.environ | given | {"TARGET": self.target}))

    def kill_and_restart_the_server(self, meanwhile=lambda: None):
        self._server.kill()
        self._server.wait()
        meanwhile()
        self._serve()

    def told(self, count):
        """The newest notification's sentence and link."""

        def messages():
            return [json.loads(body)["message"] for _, body in self.receiver.requests]

        wait_until(lambda: len(messages()) >= count)
        return messages()[-1].splitlines()

    def _serve(self):
        where = "--db", self.db, "--port", self._port, "--url", self.url
        self._server = self._own(spawn("serve", *where, "--notify", self.receiver.for_apprise))
        assert self._server.stdout.readline() == f"Serving on {self.url}\n"

    def _own(self, process):
        self.enter_context(process)
        self.callback(process.kill)
        return process


@pytest.fixture
def team(postgres, tmp_path, monkeypatch):
    with Team(postgres, tmp_path, monkeypatch) as made:
        yield made


def signed_in(browser, team, person):
    page = browser.new_context(ignore_https_errors=True).new_page()
    page.goto(team.url)
    page.get_by_label("Token").fill(team.token(person))
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert all(cookie["secure"] for cookie in page.context.cookies())
    return page


def approve(page, link):
    page.goto(link)
    expect(page.locator(".hold")).to_contain_text("psql -X")
    with page.expect_response(lambda answer: answer.request.method == "POST"):
        page.get_by_role("button", name="Approve", exact=True).click()


def test_a_migration_from_ci_is_approved_by_two_people_and_goes_on_by_itself(team):
    step = {"title": "Apply it", "approval": TERMS, "run": f"{APPLY}; {PAUSE}"}
    team.engine.catalog.add(protocol(step, name="Migrate", shell="bash"))
    team.engine.change_group("dba", add=["rita", "cho"])
    job = team.job("run", "Migrate", "--requested-by", "rita", "--wait")

    news, link = team.told(1)
    (hold,) = team.engine.holds()
    assert (news, link) == ("Step s1 needs approval.", f"{team.url}/runs/{hold.run_id}")
    with refused("four_eyes", "rita started or requested"):
        team.as_person("rita").answer(hold.id, "approve")
    with refused("not_an_approver"):
        team.as_person("dan").answer(hold.id, "approve")

    with chromium() as browser:
        ben, cho = (signed_in(browser, team, person) for person in ("ben", "cho"))
        approve(ben, link)
        team.write_change("second")
        approve(cho, link)
        assert team.told(2) == [news, link]
        (again,) = team.engine.holds()
        assert (again.pins != hold.pins, again.approvals, team.changes()) == (True, [], [])

        approve(ben, link)
        team.kill_and_restart_the_server()  # while the job waits
        approve(cho, link)

    assert any(line.endswith("| applied\n") for line in job.stdout)  # while the command still runs
    team.kill_and_restart_the_server(meanwhile=Path("gate").touch)
    assert (job.wait(60), team.changes()) == (0, ["second"])

    auditor = team.as_person("eve", "auditor")
    run = auditor.run(hold.run_id)
    assert (run.status, run.user, run.steps[0].evidence) == ("done", "ci", "reported")
    export = auditor.audit.export(run.id, "markdown")
    assert [
        name for name in ("rita", "ben", "cho", "dan") if re.search(rf"\b{name}\b", export)
    ] == ["rita", "ben", "cho"]
    assert auditor.audit.verify().findings == []


def test_the_job_is_killed_in_its_command_and_the_next_one_does_not_repeat_it(team):
    steps = {"title": "Apply it", "run": f"{APPLY}; {PAUSE}"}, {"title": "Tell", "run": "true"}
    team.engine.catalog.add(protocol(*steps, name="Migrate", shell="bash"))
    job = team.job("run", "Migrate", "--wait")
    assert any(line.endswith("| applied\n") for line in job.stdout)
    job.send_signal(signal.SIGKILL)
    job.wait()

    news, link = team.told(1)  # so the server noticed by itself
    assert news.startswith("Step s1 was interrupted")
    Path("gate").touch()
    job = team.job("resume", "--wait")
    assert any("was interrupted" in line for line in job.stdout)
    ben = team.as_person("ben")
    ben.answer(ben.holds()[0].id, "done", note="The row is there.")
    assert (job.wait(60), team.changes()) == (0, ["first"])
    assert topics(team.db, link.rpartition("/")[2]).count("CommandStarted") == 2
