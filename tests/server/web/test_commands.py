"""`serve` and `demo` as a new user meets them, and the package that they come in."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx2

from bythebook.adapters.demo.story import Story
from support.helpers import spawn

ROOT = Path(__file__).parents[3]


def follow_the_printed_link(process, then="/"):
    link = next(
        found[0] for line in process.stdout if (found := re.search(r"\S+/sign-in/\S+", line))
    )
    with httpx2.Client(trust_env=False, follow_redirects=True, timeout=60) as browser:
        return browser.get(browser.get(link).url.join(then)).text


def test_serve_prints_a_link_that_signs_in_whoever_started_it(db):
    with spawn("serve", "--db", db, "--port", 0) as process:
        try:
            catalog = follow_the_printed_link(process, "/catalog")
            assert ("<b>ana</b>" in catalog, f"--db {db}" in catalog) == (True, True)
        finally:
            process.kill()


def test_the_demo_serves_a_store_of_its_own_and_removes_it(tmp_path, db):
    (scratch := tmp_path / "scratch").mkdir()
    env = os.environ | {"TMPDIR": str(scratch), "BYTHEBOOK_DB": db}
    with spawn("demo", "--serve", env=env) as process:
        try:
            assert "Deploy a service" in follow_the_printed_link(process)
            assert len(list(scratch.iterdir())) == 1
        finally:
            process.terminate()
        assert (process.stdout.read(), process.wait()) == ("", 0)
    assert list(scratch.iterdir()) == []
    assert not Path(db).exists()


def test_the_demo_refuses_to_be_given_a_store(cli, db):
    assert "takes no --db" in cli("demo", "--db", db, exits=2)


def test_the_demos_store_is_sound_and_an_approval_has_its_effect(tmp_path):
    with (story := Story(tmp_path / "demo.db")).engine as engine:
        assert engine.audit.verify().ok
        assert {run.status for run in engine.runs(200)} == {
            "running",
            "done",
            "failed",
            "cancelled",
        }
        assert len(engine.catalog.proposals()) == 2
        hold = engine.answer(engine.holds()[0].id, "approve")
        story.carry_on()
        story.carry_on()
        assert engine.run(hold.run_id).status == "done"


def test_the_wheel_holds_every_file_that_is_not_python(tmp_path):
    source = tmp_path / "source"
    for folder in ("application", "domain", "projections", "adapters"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = set(wheel.namelist())
    wanted = {
        f"bythebook/{path.relative_to(source).as_posix()}"
        for path in (source / "adapters").rglob("*.*")
        if path.suffix != ".py"
    }
    assert "bythebook/adapters/web/templates/parts/hold.html" in wanted
    assert wanted - packed == set()
