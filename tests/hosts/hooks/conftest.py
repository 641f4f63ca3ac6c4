import json

import pytest
from click.testing import CliRunner

from bythebook.adapters.cli.root import bythebook
from bythebook.adapters.hosts.hooks.hosts import HOSTS


@pytest.fixture
def home(tmp_path, monkeypatch):
    for host in HOSTS.values():
        monkeypatch.delenv(host.home_variable, raising=False)
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def hook(place, monkeypatch):
    """Gives the hook an event, in this process, and returns its reply with nothing nested."""
    monkeypatch.setenv("BYTHEBOOK_DB", place)

    def send(name, *options, host="claude-code", session_id="chat", **fields):
        event = json.dumps({"hook_event_name": name, "session_id": session_id, **fields})
        result = CliRunner().invoke(bythebook, ["hook", host, *options], event)
        assert (result.exit_code, result.stderr) == (0, "")
        reply = json.loads(result.stdout or "{}")
        specific = reply.pop("hookSpecificOutput", {"hookEventName": name})
        assert specific.pop("hookEventName") == name
        return reply | specific

    return send
