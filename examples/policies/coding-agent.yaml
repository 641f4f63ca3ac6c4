kind: policy
name: Coding agent
description: Keeps a coding agent from the mistakes that cannot be taken back.
facts:
  tested:
    from: [Bash(pytest *), Bash(npm test *), Bash(npm run test*), Bash(make test *), Bash(make * test), Bash(go test *)]
    value: 'true'
    initial: false
    until:
      - Edit(**)
      - Bash(git merge *)
      - Bash(git rebase *)
      - Bash(git pull *)
      - Bash(git checkout *)
      - Bash(git switch *)
      - Bash(git stash *)
      - Bash(git restore *)
      - Bash(git reset *)
      - Bash(git revert *)
      - Bash(git cherry-pick *)
      - Bash(git apply *)
      - Bash(black *)  # a formatter may name no file
      - Bash(ruff format *)
      - Bash(prettier --write *)
rules:
  - tool: [Bash(git push --force *), Bash(git push --mirror *)]
    require: 'false'
    else: Never overwrite what is on the remote. Push a new commit, or use --force-with-lease.
  - tool: Bash(git push *)
    require: '!args.command.matches("push[^;&|]* [+][^ ]")'
    else: A + before a branch forces the push. Leave it out.
  - tool: Bash(git push *)
    require: tested
    else: Run the tests after your last edit, as a call of their own with no pipe. Then push.
  - tool: Bash(git commit --no-verify *)
    require: 'false'
    else: The hooks must run. Fix what they report.
  - tool: Bash(git push --no-verify *)
    if: args.command.contains('--no-v')  # here, -n is only a dry run
    require: 'false'
    else: The hooks must run. Fix what they report.
  - tool: [Read(.env), Read(*.pem), Read(~/.ssh/**), Read(~/.aws/**)]
    require: 'false'
    else: That file holds credentials. Ask the user for what you need from it.
  - tool: [Bash(git reset --hard *), Bash(git clean -f *), Edit(.github/workflows/**)]
    approval: user
examples:
  - {calls: [Bash(git status), Edit(src/app.py)], expect: allowed}
  - {calls: [Bash(pytest -q), Bash(git push)], expect: allowed}
  - {calls: [Bash(pytest -q), Bash(git push --force-with-lease)], expect: allowed}
  - {calls: [Bash(pytest -q), Edit(src/app.py), Bash(git push)], expect: refused}
  - {calls: [Bash(pytest -q), Bash(git push origin main -f)], expect: refused}
  - {calls: [Bash(pytest -q), Bash(git push origin +main)], expect: refused}
  - {calls: [Bash(pytest -q), 'Bash(git push -u origin "$BRANCH")'], expect: allowed}
  - {calls: [Bash(sed -i s/a/b/ app.py && pytest > out.log), Bash(git push)], expect: allowed}
  - {calls: [Bash(pytest -q && git commit -am "Add push + pull" && git push)], expect: allowed}
  - {calls: [Bash(pytest -q; git push)], expect: refused}
  - {calls: [Bash(pytest -q), Bash(git checkout old), Bash(git push)], expect: refused}
  - {calls: [Bash(pytest -q), Bash(ruff format src), Bash(git push)], expect: refused}
  - {calls: [Bash(git commit -qnam wip)], expect: refused}
  - {calls: [Bash(git commit -am "Q&A" -n)], expect: refused}
  - {calls: [Bash(cat .env)], expect: refused}
  - {calls: [Bash(git clean -fdx)], expect: asked}
