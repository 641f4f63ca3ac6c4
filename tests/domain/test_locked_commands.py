"""A pattern catches widely, and permits and proves narrowly. No line is run."""

import re
from pathlib import Path
from unittest.mock import patch

import pytest

from bythebook.domain.calls.call import Call
from bythebook.domain.calls.patterns import compiled, is_wider
from bythebook.domain.documents import Parameter, ToolPattern


def bash(line, cwd="/repo"):
    return Call("Bash", {"command": line}, cwd, root="/repo", home="/home/ana")


def cases(table):
    return [(pattern, line) for pattern, lines in table.items() for line in lines]


CAUGHT = {
    "git push --force*": [
        *("git -C x push origin main -f", "git push -uf origin", "git push origin +main"),
        *("git --git-dir x -c a=b push --forc", "git.exe push -f", "Git push -f"),
        *("retry -n 3 git push -f", "caffeinate -i frob --x git push -f", "noglob git push -f"),
        *("env -S 'git push' --force", "G=git; $G push -f", "$(which git) push -f", "$X push -f"),
        *("F=-v; if x; then F=--force; fi; git push $F", "git push ${F:--f}"),
        *("frob 'cd x; git push -f'", "frob --run='git push -f'", "frob <<E\ngit push -f\nE"),
        *("docker compose run web git push -f", "git submodule foreach 'git push -f'"),
        *("git rebase -x 'git push -f' main", "git -c alias.p='!git push -f' p"),
        *("sudo -u ana frob git push -f", "git push -f --dry-run"),
        *("bash <<'E'\n\\git push -f\nE", "ssh -t host 'retry git push -f'", "./echo git push -f"),
        *("tmux send-keys 'git push -f' Enter", "trap -- 'git push -f' EXIT"),
        *('eval "$(echo git push -f)"', 'sh -c "$(cat <<E\ngit push -f\nE\n)"'),
        *('g() { git "$@"; }; g push -f', "bash <(echo git push -f)"),
    ],
    "git push": ["find . -exec git push \\;", "trap 'git push' EXIT", "pnpm exec -w git push"],
    "npm publish": ["docker run node sh -c 'cd app && npm publish'"],
    "git push:*": ["git push", "git push origin main"],
    "git push origin main": [
        *("git push -u origin dev main", "git push origin HEAD:refs/heads/main"),
        'git push origin "$(git branch --show-current)"',
    ],
    "twine upload *": [
        *("twine --no-color upload a", "python3.12 -mtwine upload a", "uvx twine==5.1 upload a"),
        *(
            "pipx run --spec x twine upload a",
            "twine upload dist/a --help",
            "bin/twine upload --help",
        ),
    ],
    "terraform apply *": ["terraform -chdir=x apply", "docker run hashicorp/terraform:1.9 apply"],
    "aws s3 rm *": ["aws --profile prod s3 --region eu rm s3://b"],
    "docker push *": ["docker image push a", "docker -H h push a"],
    "docker compose down *": ["docker compose -f a.yml down -v", "docker-compose down"],
    "make deploy": ["make -C infra ENV=prod build deploy", "make deploy test"],
    "cargo publish *": ["cargo +nightly publish"],
    "rm -rf *": ["rm -fr a", "rm a -R -f", "rm --recursive --force a", "ls | xargs -n1 rm -rfv"],
    "rm -rf build": ["rm -rf a ./build/"],
    "curl -X POST *": ["curl -sXPOST u", "curl u --request=POST", "curl u -X post"],
    "deploy --env=prod *": ["deploy --env prod", "deploy x --env $ENV"],
    "python scripts/pay.py *": ["python3 -u /repo/scripts/pay.py", "cd scripts && python pay.py"],
    "psql *DROP TABLE*": ["sudo psql -c 'DROP TABLE a'"],
    "* --prod": ["deploy --prod"],
    "./scripts/*": ["sh scripts/deploy now"],
    "./deploy *": ["./deploy --help", "sh deploy --help"],
    "pay *": ['frob "pay what\'s due"'],
    "echo it's": ['echo "it\'s"'],
    "git branch --del*": ["git branch -a --del"],
    "git push --force-with-lease*": ["git push --force-w"],
    "pay now": ["frob 'xargs pay now'", "frob 'su ana pay now'", "frob 'sudo -i pay now'"],
    "deploy *": ["$DEPLOY_BIN now", "${DEPLOY} now"],
    "deploy-prod *": ["$DEPLOY_PROD now"],
    "deploy-* now": ["deploy-eu now"],
    "python3 pay.py": ["python pay.py", "python3.12 pay.py"],
    "pip3 install *": ["pip install a"],
    "node18 *": ["node18 a"],
    "rm -Rf *": ["rm -fr a"],
    "git checkout -- *": ["git checkout main"],
    "git * prune": ["git remote prune", "git remote prune origin"],
    "git branch --delete *": ["git branch -D a", "git branch --del a"],
    "deploy --prod *": ["deploy -p"],
    "deploy --env prod *": ["deploy -eprod", "deploy --env=prod"],
    "deploy --set a=1 *": ["deploy --set=a=1"],
    "kill $(cat pid)": ["kill $(cat pid)"],
}
FREE = {
    "git push *": [
        *(
            "git stash push",
            "git --no-pager stash push",
            "git -C x stash push -m a",
            "git help push",
        ),
        *(
            "git commit -m 'git push'",
            "git log --grep 'git push'",
            "grep -rn git push",
            "git pushed",
        ),
        *("gh pr create --title 'git push' -b 'git push'", "./notify 'Next, run git push'"),
        *("./notify --message 'git push'", "python -c \"print('git push')\"", "man git push"),
        *("git push --help", "sed -i 's/a/git push/' f", "curl -d 'git push' u", "$EDITOR a"),
        *("bythebook done 1 'git push is next'", "git $OPTIONS status", "git lfs ls-files push"),
    ],
    "git push --force*": [
        "git push --follow-tags",
        "git push origin $BRANCH",
        "git push -u a fix-f",
    ],
    "git push -f *": ["git push --follow-tags"],
    "git push": ["git push origin main"],
    "twine *": ["pip install twine", "which twine", "uv add twine", "uv run twine --version"],
    "rm -rf *": ["rm -f a", "git rm -rf a", "docker rm -f a", "rm --force a"],
    "aws s3 rm *": ["aws s3 cp $A $B"],
    "find * -delete*": ["find . -maxdepth 1"],
    "./deploy.sh *": [
        "cat deploy.sh",
        "bash -n deploy.sh",
        "chmod +x deploy.sh",
        "git add deploy.sh",
    ],
    "./scripts/*": ["ls scripts/a"],
    "deploy *": ["$EDITOR a"],
    "pay now": [
        *("node -e 'pay now'", "python -c 'pay now'", "find . -delete -name 'pay now'"),
        *("frob 'say \"pay now\"'", 'frob "it\'s time to pay now"'),
    ],
    "deploy --env prod *": ["deploy --env dev"],
    "deploy --prod *": ["deploy --pr", "deploy -r"],
    "deploy --dry-run *": ["deploy --dry"],
    "curl -X *": ["curl -s -L u"],
    "rm -f -r *": ["rm -r a", "rm -f a"],
    "rm -r *": ["rm -X a"],
    "tar -extract *": ["tar -e -X"],
    "git push origin": ["$X push $Y", "frob $X push origin"],
    "pay 7 now": ["$X 7 now"],
    "rm build": ["rm old/build"],
}


@pytest.mark.parametrize(("pattern", "line"), cases(CAUGHT))
def test_a_lock_catches_its_command_however_it_is_spelled(pattern, line):
    assert compiled(f"Bash({pattern})").catches(bash(line))


@pytest.mark.parametrize(("pattern", "line"), cases(FREE))
def test_a_harmless_line_is_free(pattern, line):
    assert not compiled(f"Bash({pattern})").catches(bash(line))


def test_a_value_stands_for_what_its_parameter_allows():
    lock = compiled("Bash(git push {{ remote }} v{{ version }})")
    params = {"version": Parameter(pattern=r"\d+\.\d+"), "remote": Parameter(choices=("origin",))}
    lines = ["origin v1.2", "origin main v1.2", "origin v$V", "origin vnext", "fork v1.2"]
    caught = [bool(lock.catches(bash(f"git push {each}"), params)) for each in lines]
    assert caught == [True, True, True, False, False]


@pytest.mark.parametrize(
    ("pattern", "caught", "free"),
    [
        ("deploy {{ env }}", ["eu", "$ENV"], ["us"]),
        ("deploy --to {{ env }}", ["--to eu"], ["--to us"]),
        ("deploy v{{ env }} *", ["x v$ENV"], ["x vus"]),
        ("deploy {{ env }}.yml", ["eu.yml"], ["us.yml", "eu"]),
        ("deploy {{ env }}-*", ["eu-1"], ["eu"]),
    ],
)
def test_so_it_does_beside_other_text_and_after_an_option(pattern, caught, free):
    lock, params = compiled(f"Bash({pattern})"), {"env": Parameter(choices=("eu",))}
    found = [each for each in caught + free if lock.catches(bash(f"deploy {each}"), params)]
    assert found == caught


def test_a_value_that_is_known_is_caught_in_an_option_too():
    lock, values = compiled("Bash(deploy --{{ how }} --to {{ env }})"), {"how": "fast", "env": "eu"}
    lines = ["deploy --to=eu --fast", "deploy --to=us --fast", "deploy --to=eu --slow"]
    assert [line for line in lines if lock.catches_with(bash(line), values)] == lines[:1]


def test_a_command_that_names_a_program_over_twenty_times_is_caught_unread():
    lock = compiled("Bash(git push *)")
    assert not lock.catches(bash("frob push" + " git" * 20))
    assert lock.catches(bash("frob push" + " git" * 21))


PERMITTED = {
    "git push *": ["git push | tail", "sudo -u ana timeout 9 git push", "git -C sub push"],
    "git push --force*": ["git push origin main --force", "cd sub && sh -c 'git push --force'"],
    "twine upload dist/*": ["uv run twine upload dist/a dist/b --verbose", "twine upload dist/*"],
    "make -C ../infra deploy": ["make -C ../infra deploy"],
    "deploy {{ env }}": ["deploy 'eu west'"],
    "./scripts/deploy": ["cd scripts && ./deploy", "bash /repo/scripts/deploy"],
    "kill $(cat pid)": ["kill $(cat pid)"],
    "git push -f *": ["git push origin -f"],
    "psql -c DROP TABLE *": ["psql -c 'DROP TABLE a'"],
    "*": ["ls"],
}
NOT_PERMITTED = {
    "git push *": [
        *("retry git push", "ssh host git push", "echo a | xargs git push", "G=git; $G push"),
        *("cd ../other && git push", "git -C /other push", "cd $X; git push", "env -C .. git push"),
        *("git --git-dir=/other push", "git push 'unclosed"),
    ],
    "git push origin main": ["git push origin main --force", "git push origin main dev"],
    "twine upload dist/*": ["twine upload dist/a other/b", "twine upload dist/../b"],
    "deploy {{ env }}": ["deploy eu west", "deploy $ENV", "deploy 'eu west' us", "deploy us"],
    "./scripts/deploy": ["cd sub && scripts/deploy"],
    "git push --force-with-lease *": ["git push -f", "git push origin -- --force-with-lease"],
    "deploy --env prod *": ["deploy --env dev prod"],
    "git push -f --tags *": ["git push origin --tags -fu"],
}


@pytest.mark.parametrize(("pattern", "line"), cases(PERMITTED))
def test_a_permit_covers_its_command(pattern, line):
    lock, call = compiled(f"Bash({pattern})"), bash(line)
    assert lock.permits(call, {"env": "eu west"}) == lock.catches(call) != set()


@pytest.mark.parametrize(("pattern", "line"), cases(NOT_PERMITTED))
def test_a_permit_covers_no_more_than_its_author_wrote(pattern, line):
    lock, call = compiled(f"Bash({pattern})"), bash(line)
    assert lock.catches(call)
    assert not lock.permits(call, {"env": "eu west"})


@pytest.mark.parametrize(
    ("line", "is_idle", "proves"),
    [
        ("pay now --dry-run", True, False),
        ("pay now --help", True, False),
        ("pay --version", True, False),
        ("pay -h", False, False),
        ("pay --collect-only", False, False),
        ("DRY_RUN=1 pay", False, False),
        ("A=--help; pay $A", False, False),
        ("pay -- --dry-run", False, False),
        ("pay --dry-run --no-dry-run", False, False),
        ("pay --dry-run=false", False, True),
        ("pay --version 1.2 -h host -n 4", False, True),
        ("git push -n", True, False),
        ("git push -vn", False, False),
        ("git push -Fn", False, False),
        ("git push --dry-run", True, False),
        ("pay --dry-run false", False, False),
        ("pay -version", False, False),
        ("pay -V", False, False),
    ],
)
def test_a_command_that_may_be_idle_proves_nothing(line, is_idle, proves):
    call, pattern = bash(line), compiled("Bash(git push *)" if "git" in line else "Bash(pay *)")
    assert (call.is_idle("0"), pattern.proves(call, {}, None)) == (is_idle, proves)


def test_a_dry_run_proves_a_step_that_asks_for_one():
    assert compiled("Bash(pay --dry-run *)").proves(bash("pay --dry-run 7"), {}, None)


def test_nothing_is_proven_outside_the_root():
    pattern = compiled("Bash(pytest *)")
    assert pattern.proves(bash("cd .. && pytest", "/repo/sub"), {}, None)
    assert pattern.proves(bash("(cd /tmp); pytest"), {}, None)
    assert not pattern.proves(bash("pytest", "/repository"), {}, None)
    assert not pattern.proves(bash("cd && pytest"), {}, None)


def test_a_script_s_path_begins_at_the_root_wherever_the_agent_is():
    pattern = compiled("Bash(./check)")
    assert pattern.proves(bash("../check", "/repo/sub"), {}, None)
    assert not pattern.proves(bash("./check", "/repo/sub"), {}, None)


def part(line):
    (found,) = compiled("Bash(pay *)").catches(call := bash(line))
    return call, found


def test_each_occurrence_is_a_part():
    assert len(compiled("Bash(pay *)").catches(bash("pay; sudo pay; sh -c 'pay && pay'"))) == 4


@pytest.mark.parametrize(
    ("line", "is_plain"),
    [
        *((line, True) for line in ("a && pay", "(cd x; pay) && echo ok", "pay || exit 1")),
        *((line, True) for line in ("echo y | sudo pay", "sh -c pay", "pay && true && :")),
        *((line, False) for line in ("sh -c pay; a", "pay && a | true")),
        *(
            (line, False)
            for line in ("pay && cat a", "pay; a", "pay | a", "! pay", "timeout 9 pay")
        ),
        *((line, False) for line in ("pay; exit 1", "ssh host pay", "pay && echo ok > a")),
    ],
)
def test_a_failure_is_plain_only_if_nothing_else_could_have_failed(line, is_plain):
    assert Call.failed_plainly(*part(line)) == is_plain


def test_a_command_may_repeat_in_a_loop_a_function_or_a_wrapper_that_does():
    lines = ["while a; do pay; done", "f() { pay; }", "sudo xargs pay", "retry pay", "frob 'pay 1'"]
    assert [line for line in lines if not Call.may_repeat(*part(line))] == []
    assert not Call.may_repeat(*part("if a; then pay; fi"))


def test_what_is_not_known_to_be_harmless_may_change_something():
    assert not Call.changes_before(*part("cd a && git status | grep a 2>/dev/null; pay; rm a"))
    lines = ["sed -i s/a/b/ f; pay", "echo a > f && pay", "pay $(frob)", "find . -delete; pay"]
    assert [line for line in lines if not Call.changes_before(*part(line))] == []


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        ("Bash(git push:*)", "Bash(git push origin {{ tag }})"),
        ("Bash(deploy *)", "Bash(deploy prod *)"),
        ("Edit(docs/**)", "Edit(docs/*)"),
        ("mcp__shop", "mcp__shop__refund"),
        ("Bash", "Bash(ls)"),
        ("Bash(git *)", "Bash(git push:*)"),
        ("Bash(git push origin *)", "Bash(git push origin main:*)"),
        ("Bash(deploy {{ env }} *)", "Bash(deploy {{ env }} now)"),
    ],
)
def test_one_pattern_is_wider_than_another(wide, narrow):
    assert is_wider(wide, narrow)
    assert not any([is_wider(narrow, wide), is_wider(wide, wide), is_wider(wide, "other")])


def test_the_manual_s_table_is_true():
    manual = (Path(__file__).parents[2] / "docs/locks.md").read_text()
    rows = re.findall(r"(?m)^\| `(.*)` \| (yes|no) \| (yes|no) \| (yes|no) \|$", manual)
    lock = compiled("Bash(git push --force*)")
    assert rows
    for line, *said in rows:
        call = bash(line.replace("\\|", "|"))
        found = lock.catches(call), lock.permits(call, {}), lock.proves(call, {}, None)
        assert ["yes" if each else "no" for each in found] == said, line


def test_a_value_that_its_pattern_takes_too_long_over_is_caught():
    lock, params = compiled("Bash(deploy v{{ n }} *)"), {"n": Parameter(pattern="1")}
    assert lock.catches(bash("deploy x v$N"), params)
    with patch("bythebook.domain.patterns.matches", side_effect=TimeoutError):
        assert lock.catches(bash("deploy v2"), params)


def test_neither_of_two_spellings_of_one_pattern_is_wider_whatever_result_is_wanted():
    assert not is_wider("Bash(git push *)", "Bash(git push:*)")
    assert not is_wider("Bash(git push:*)", "Bash(git push *)")
    assert is_wider("Bash(git push *)", "Bash(git push main:*)")
    assert not is_wider("pay", ToolPattern(tool="pay", result={"ok": "{{ x }}"}))
    assert is_wider(ToolPattern(tool="pay*", result={"ok": "{{ x }}"}), "pay")
