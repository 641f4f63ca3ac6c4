"""`install`, `uninstall`, `doctor` and the plugin."""

import json
import shlex
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

from bythebook import Engine
from bythebook.adapters.hosts.hooks.hosts import CLAUDE_CODE, HOSTS
from bythebook.adapters.hosts.setup.settings import Settings
from support.helpers import BYTHEBOOK, protocol, sql

ROOT = Path(__file__).parents[3]
SETTINGS, SERVERS = Path(".claude/settings.json"), Path(".mcp.json")
THEIR_HOOK = {"type": "command", "command": "say «fini»"}
THEIRS = {
    SETTINGS: {"model": "opus", "hooks": {"Stop": [{"hooks": [THEIR_HOOK]}], "Later": 1}},
    SERVERS: {"mcpServers": {"docs": {"type": "http", "url": "https://example.com"}}},
}


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def read(path):
    return json.loads(path.read_bytes())


def edit(path, change):
    content = read(path)
    change(content)
    write(path, content)


@pytest.mark.parametrize(("indent", "newline", "mark"), [(2, "\n", ""), ("\t", "\r\n", "\ufeff")])
def test_install_merges_and_uninstall_gives_back_the_same_bytes(cli, indent, newline, mark):
    SETTINGS.parent.mkdir()
    for path, content in THEIRS.items():
        text = json.dumps(content, indent=indent, ensure_ascii=False) + "\n"
        path.write_bytes((mark + text.replace("\n", newline)).encode())
    before = {path: path.read_bytes() for path in THEIRS}
    cli("install", "claude-code")
    hooks = read(SETTINGS)["hooks"]
    assert (hooks.keys(), hooks["Stop"][0]["hooks"]) == (
        {*CLAUDE_CODE.events, "Later"},
        [THEIR_HOOK],
    )
    assert list(read(SERVERS)["mcpServers"]) == ["docs", "bythebook"]
    assert cli("install", "claude-code", "--json") == {"changed": []}
    cli("uninstall", "claude-code")
    assert {path: path.read_bytes() for path in THEIRS} == before


def test_the_installed_command_works_from_anywhere_with_its_options(cli):
    with Engine("it's $mine.db", user="omar") as engine:
        engine.session("chat").set_plan(["One"])
    cli("install", "claude-code", "--db", "it's $mine.db", "--user", "omar")
    command = read(SETTINGS)["hooks"]["Stop"][0]["hooks"][0]["command"]
    assert read(SERVERS)["mcpServers"]["bythebook"]["args"] == ["mcp", *shlex.split(command)[-4:]]
    stop = b'{"hook_event_name": "Stop", "session_id": "chat"}'
    ran = subprocess.run(command, shell=True, input=stop, capture_output=True, cwd=".claude")
    assert json.loads(ran.stdout)["decision"] == "block"


def test_installing_again_keeps_what_the_user_added_to_our_entries(cli):
    cli("install", "claude-code")
    edit(SETTINGS, lambda s: s["hooks"]["Stop"][0]["hooks"].append(THEIR_HOOK))
    edit(SERVERS, lambda s: s["mcpServers"]["bythebook"].update(env={"PARAM_KEY": "${KEY}"}))
    cli("install", "claude-code", "--stop-cap", "5")
    ((ours, theirs),) = (group["hooks"] for group in read(SETTINGS)["hooks"]["Stop"])
    assert (ours["command"].endswith("--stop-cap 5"), theirs) == (True, THEIR_HOOK)
    assert read(SERVERS)["mcpServers"]["bythebook"]["env"] == {"PARAM_KEY": "${KEY}"}
    cli("uninstall", "claude-code")
    assert read(SETTINGS) == {"hooks": {"Stop": [{"hooks": [THEIR_HOOK]}]}}
    assert not SERVERS.exists()


def test_the_users_scope_keeps_links_and_permissions(cli, home):
    write(Path("dotfiles/claude.json"), {"projects": {"/a": {"note": "cut \ud83d"}}})
    Path("dotfiles/claude.json").chmod(0o600)
    (home / ".claude.json").symlink_to(Path("dotfiles/claude.json").absolute())
    cli("install", "claude-code", "--scope", "user")
    assert (home / ".claude.json").is_symlink()
    assert (home / ".claude.json").stat().st_mode & 0o777 == 0o600
    assert read(home / ".claude.json")["projects"] == {"/a": {"note": "cut \ud83d"}}
    assert read(home / SETTINGS)["hooks"].keys() == set(CLAUDE_CODE.events)
    assert not SETTINGS.exists()


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        (SETTINGS, '{"model": "opus",}', "line 1"),
        (SETTINGS, '{"a": 1, "a": 2}', "'a' twice"),
        (SETTINGS, '{"hooks": []}', "'hooks'"),
        (SERVERS, "[]", "one object"),
        (SERVERS, '{"mcpServers": {"bythebook": {"url": "https://example.com"}}}', "another"),
    ],
)
def test_settings_that_cannot_be_merged_are_left_alone(cli, path, text, cause):
    write(path, text)
    said = cli("install", "claude-code", exits=1)
    assert (path.name in said, cause in said) == (True, True)
    assert {each: each.read_text() for each in THEIRS if each.exists()} == {path: text}


@pytest.mark.parametrize("db", ["postgresql://ana:hunter2@db/runs", "host=db password=hunter2"])
def test_a_password_is_never_written_into_settings(cli, db):
    assert "hunter2" not in cli("install", "claude-code", "--db", db, exits=1)
    assert not SETTINGS.exists()


def test_a_command_that_is_linked_onto_the_path_is_named_bare(cli, home, monkeypatch):
    (home / "bythebook").symlink_to(BYTHEBOOK)
    monkeypatch.setenv("PATH", str(home))
    cli("install", "claude-code")
    assert read(SERVERS)["mcpServers"]["bythebook"]["command"] == "bythebook"


def test_the_plugin_holds_what_install_writes():
    (listed,) = read(ROOT / ".claude-plugin/marketplace.json")["plugins"]
    plugin = ROOT / listed["source"]
    Settings(CLAUDE_CODE, "project", Path.cwd()).install("bythebook", [], None)
    assert read(plugin / "hooks/hooks.json") == read(SETTINGS)
    assert read(plugin / ".mcp.json") == read(SERVERS)
    assert read(plugin / ".claude-plugin/plugin.json")["version"] == version("bythebook")


def verdicts(cli, *options, exits=0):
    findings = cli("doctor", "--json", *options, exits=exits)["findings"]
    return {finding["check"]: finding["status"] for finding in findings}


def test_doctor_follows_a_set_up_from_nothing(cli, engine, db):
    assert verdicts(cli) == {"version": "ok", "store": "warning", "claude-code": "warning"}
    assert not Path(db).exists()
    engine.catalog.add(protocol())
    cli("install", "claude-code")
    assert verdicts(cli) == dict.fromkeys(["version", "store", "claude-code", "program"], "ok")


def server(settings):
    return settings["mcpServers"]["bythebook"]


@pytest.mark.parametrize(
    ("path", "harm", "named"),
    [
        (SETTINGS, lambda s: s["hooks"].pop("Stop"), "no hook for Stop"),
        (SETTINGS, lambda s: s.update(disableAllHooks=True), "disableAllHooks"),
        (SETTINGS, lambda s: s.update(disabledMcpjsonServers=["bythebook"]), "declined"),
        (SETTINGS, lambda s: s.update(enabledPlugins={"bythebook@bythebook": True}), "twice"),
        (SERVERS, lambda s: s.clear(), "no MCP server"),
        (SERVERS, lambda s: server(s)["args"].append("--db=other.db"), "differ in --db"),
        (SERVERS, lambda s: server(s).update(command="/old/bythebook"), "/old/bythebook"),
    ],
)
def test_doctor_names_what_is_wrong_with_the_settings(cli, path, harm, named):
    cli("install", "claude-code")
    edit(path, harm)
    assert named in cli("doctor", exits=1)


def test_doctor_reports_settings_that_are_not_json(cli):
    write(SETTINGS, "{")
    assert "settings.json cannot be read" in cli("doctor", exits=1)


def test_doctor_checks_the_store_that_the_hooks_use(cli):
    Path("theirs.db").write_text("This is not a database. " * 100)
    cli("install", "claude-code", "--db", "theirs.db")
    assert "theirs.db cannot be used" in cli("doctor", exits=4)


def test_doctor_reports_a_store_of_a_later_release(cli, engine, db):
    engine.catalog.add(protocol())
    sql(db, "INSERT INTO bythebook_format VALUES (99)")
    assert "Upgrade bythebook" in cli("doctor", exits=4)


def test_doctor_shows_no_password(cli, postgres):
    db = postgres.new_store()
    said = cli("doctor", "--db", f"{db}{'&' if '?' in db else '?'}password=hunter2")
    assert ("has no protocol" in said, "hunter2" in said) == (True, False)


OTHERS_SETTINGS = {
    "codex": {
        ".codex/config.toml": '# Mine.\nmodel = "x"  # fast\n\n[mcp_servers.docs]\nurl = "u"\n',
        ".codex/hooks.json": json.dumps({"hooks": {"Stop": [{"hooks": [THEIR_HOOK]}]}}, indent=2),
    },
    "gemini": {".gemini/settings.json": json.dumps({"ui": {"theme": "x"}}, indent=2)},
    "copilot": {".github/mcp.json": json.dumps(THEIRS[SERVERS], indent=2)},
}


def settings_in(folder):
    return {path: path.read_text() for path in Path(folder).glob(".*/**/*.*") if path.is_file()}


@pytest.mark.parametrize("host", OTHERS_SETTINGS)
def test_each_other_host_is_set_up_checked_and_given_back_its_settings(cli, host):
    for name, text in OTHERS_SETTINGS[host].items():
        write(Path(name), text.replace("\\u00ab", "«").replace("\\u00bb", "»").rstrip() + "\n")
    before = settings_in(".")
    cli("install", host)
    assert verdicts(cli)[host] == "ok"
    assert cli("install", host, "--json") == {"changed": []}
    cli("uninstall", host)
    assert settings_in(".") == before


@pytest.mark.parametrize("host", OTHERS_SETTINGS)
def test_each_other_host_has_a_users_scope(cli, home, host):
    cli("install", host, "--scope", "user")
    assert {path.relative_to(home).parts[0] for path in settings_in(home)} == {f".{host}"}
    assert verdicts(cli)[host] == "ok"
    cli("uninstall", host, "--scope", "user")
    assert settings_in(home) == {}


def test_comments_in_geminis_settings_are_not_lost(cli):
    write(Path(".gemini/settings.json"), commented := '{\n  // Mine.\n  "ui": {}\n}\n')
    assert "line 2" in cli("install", "gemini", exits=1)
    assert Path(".gemini/settings.json").read_text() == commented


@pytest.mark.parametrize("host", HOSTS.values(), ids=list(HOSTS))
def test_a_hook_that_cannot_find_bythebook_refuses_each_call_and_says_the_fix(host):
    Settings(host, "project", Path.cwd()).install("/nowhere/bythebook", [], None)
    for hook in Settings(host, "project", Path.cwd()).hooks:
        said = subprocess.check_output(hook.fields["command"], shell=True, text=True)
        if host.events[hook.event] == "before_tool":
            assert '"deny"' in json.dumps(json.loads(said))
            assert "bythebook install" in said
        else:
            assert said == ""


@pytest.mark.parametrize("host", HOSTS)
def test_managed_hooks_take_the_place_of_a_users_own(cli, home, host, monkeypatch):
    monkeypatch.setenv("DESTDIR", str(root := Path("root").absolute()))
    cli("install", host, "--scope", "managed")
    written = [path for path in root.rglob("*") if path.is_file()]
    assert {path.stat().st_mode & 0o777 for path in written} == {0o644}
    hooks = Settings(HOSTS[host], "managed", Path()).hooks
    assert {"bash" in hook.fields for hook in hooks} == {host == "copilot"}  # or it fails each
    cli("install", host, "--scope", "user")
    assert Settings(HOSTS[host], "user", Path()).hooks == []
    assert verdicts(cli)[host] == "ok"
    cli("uninstall", host, "--scope", "managed")
    assert not any("hook " in path.read_text() for path in written if path.exists())


def test_codex_gets_no_terminal_since_no_hook_hears_what_is_typed_there(cli):
    cli("install", "codex")
    assert "unified_exec_tty = false" in Path(".codex/config.toml").read_text()


def test_doctor_notices_a_matcher_that_skips_tools_and_install_mends_it(cli):
    cli("install", "claude-code")
    ours = {"type": "command", "command": f"{BYTHEBOOK} hook claude-code", "timeout": 20}
    events = {name: [{"hooks": [ours]}] for name in CLAUDE_CODE.events if "ToolUse" not in name}
    shared = {"matcher": "^(Bash|Monitor|PowerShell)$|^mcp__.*bythebook", "hooks": [THEIR_HOOK]}
    write(SETTINGS, {"hooks": events | {"PreToolUse": [shared | {"hooks": [ours, THEIR_HOOK]}]}})
    assert "skips tools" in cli("doctor", exits=1)
    cli("install", "claude-code")
    assert verdicts(cli)["claude-code"] == "ok"
    assert read(SETTINGS)["hooks"]["PreToolUse"][0] == shared
