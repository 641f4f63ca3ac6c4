"""The whole job, on real parts: Postgres, two servers behind nginx, a provider, git, Chromium."""

import os
import re
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from bythebook import Engine, verify_bundle
from support.browsing import chromium, go, press
from support.helpers import policy, protocol, spawn
from support.nginx import nginx
from support.postgres import free_port
from support.provider import provider
from support.repository import Repository

DEPLOY = "Bash", {"command": "./deploy production"}
ROLES = ("agent=*", "approver=@leads", "auditor=@audit")


@pytest.fixture
def company(postgres, tmp_path, monkeypatch):
    """Gives the servers' address, CI's token, and a way to sign a person in to a new browser."""
    db, ports = postgres.new_store(), [free_port(), free_port()]
    with Engine(db, user="admin") as engine:
        terms = {"by": ["@leads"], "pins": ["HEAD"]}
        engine.catalog.add(policy({"tool": "Bash(./deploy *)", "approval": terms}))
        engine.catalog.add(protocol({"title": "Deploy it", "done_by": "Bash(./deploy *)"}))
        ci_token, _ = engine.tokens.create("ci", "auditor")
    with ExitStack() as stack:
        issuer = stack.enter_context(provider())
        url = stack.enter_context(nginx(tmp_path / "nginx", *ports))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "nginx" / "certificate.pem"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("BYTHEBOOK_OIDC_SECRET", "s")
        monkeypatch.delenv("BYTHEBOOK_USER")
        options = ["--db", db, "--url", url, "--four-eyes", "--oidc", issuer.url]
        options += [f"--oidc-role={role}" for role in ROLES]
        servers = [stack.enter_context(spawn("serve", "--port", port, *options)) for port in ports]
        for server in servers:
            stack.callback(server.kill)
        assert [server.stdout.readline() for server in servers] == [f"Serving on {url}\n"] * 2
        browser = stack.enter_context(chromium())

        def sign_in(subject, path, *groups):
            issuer.account(subject, groups=groups)
            page = browser.new_context(ignore_https_errors=True, base_url=url).new_page()
            page.goto(path)
            go(page, "Use single sign-on")
            page.get_by_placeholder("sub").fill(subject)
            page.get_by_placeholder("sub").press("Enter")
            page.wait_for_url(url + path)
            return page

        yield url, ci_token, sign_in


def token_from(page):
    page.get_by_label("What it is for").fill("Work")
    press(page, "Make a token")
    return re.search(r"btb_\w{64}", page.get_by_text("BYTHEBOOK_TOKEN").inner_text())[0]


def test_a_deploy_is_approved_by_a_second_person_demanded_by_ci_and_audited(company, tmp_path):
    (url, ci_token, sign_in), repo = company, Repository(tmp_path / "project")
    with Engine(url, token=token_from(sign_in("ana", "/tokens"))) as engine:
        agent = engine.session("chat", folder=repo.folder)
        agent.start("Deploy")
        assert "waits for approval" in agent.before_tool(*DEPLOY)

        lead = sign_in("ben", "/approvals", "leads")
        for shown in "./deploy production", repo.head, "ana@example.com":
            expect(lead.locator(".hold")).to_contain_text(shown)
        press(lead, "Approve")
        expect(lead.get_by_text("Nothing is waiting")).to_be_visible()

        assert agent.before_tool("Bash", {"command": "./deploy production --force"})
        assert agent.before_tool(*DEPLOY) is None
        agent.after_tool(*DEPLOY)
        agent.finish("It is out")

    of_ci = os.environ | {"BYTHEBOOK_DB": url, "BYTHEBOOK_TOKEN": ci_token}
    for commit, code, said in (repo.head, 0, "Attested"), (repo.commit(), 1, "No run"):
        wanted = "--protocol", "Deploy", "--commit", commit, "--other-approver"
        with spawn("attest", *wanted, env=of_ci) as job:
            assert (said in job.stdout.read(), job.wait()) == (True, code)

    auditor = sign_in("ida", "/", "audit")
    auditor.goto(f"/?since={datetime.now(UTC) - timedelta(days=30):%Y-%m-%d}")
    with auditor.expect_download() as saved:
        go(auditor, "Bundle, to verify elsewhere")
    verdict = verify_bundle(saved.value.path())
    assert (verdict.ok, verdict.exported_runs) == (True, 1)
    assert "ben@example.com" in saved.value.path().read_text()
