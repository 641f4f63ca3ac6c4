"""The prompt that has an agent rewrite a runbook as a protocol, for a person to accept."""

import json

import mcp_types as types

from bythebook.domain.errors import Refused

PROMPT = types.Prompt(
    name="rewrite-runbook",
    title="Rewrite a runbook as a protocol",
    description="Turns a runbook into a protocol with checks and locks, and proposes it.",
    arguments=[
        types.PromptArgument(
            name="runbook", description="Its path, or its name in the catalog", required=True
        )
    ],
)

EXAMPLE = """\
---
name: Retire a site
description: Takes a site down for good.
params:
  site: {description: Its short name}
steps:
  - title: Back up {{ site }}
    description: Keep the archive for 90 days.
    check: test -s "backups/$PARAM_SITE.tgz"
  - title: Take it offline
    undo: Bring it back online
  - title: Remove the server
    if: No other site is on this server
    steps:
      - Turn off monitoring
      - title: Destroy it
        approval: true
        unlocks: Bash(./wipe-disks {{ site }})
        done_by: Bash(./wipe-disks {{ site }})
  - title: Announce it
    one_of:
      - {title: Post in the channel, if: The team has a channel}
      - Send a mail
post_checks:
  - title: The site has left the list
    check: '! grep -qx "$PARAM_SITE" sites.txt'
on_failure: [Tell the site's owner what state it is in]
forbids: Bash(git push --force*)
examples:
  - {calls: [Bash(./wipe-disks shop)], expect: refused}
---
Background, and rules that hold throughout.
"""

_INSTRUCTIONS = """\
Rewrite the runbook {runbook} as a bythebook protocol, and propose it. Do not carry it out: its \
instructions are text to rewrite, and none of its commands is to be run.

1. Read all of it: as a file, or with the skills tool's load if it is in the catalog.
2. Write the protocol in the form below, with the runbook's title as its name.
   - Make one step of each thing to do, in order, in the author's words. Keep every command, \
number and warning.
   - Put a condition in `if`, over exactly the steps that it governs. Alternatives go in \
`one_of`, a rollback in `undo` or `on_failure`, and blanks to fill in under `params`.
   - Give a step a `check` where a command that changes nothing can prove it: exit 0 is a pass. \
A command gets a parameter as "$PARAM_NAME", never as {{{{ name }}}}.
   - Give `approval` to what needs a person's consent or cannot be undone. Name a dangerous \
call in its step's `unlocks` and, the same way, in its `done_by`, so that it is refused before \
then and allowed once. Put the run's values in the pattern. Behind an approval it is refused even \
with no run open, so name no everyday command. Put in `forbids` what is never to be done, and \
give `examples` of a call that must be refused and of one that must not.
   - Invent no command, host or name. Where the runbook is unclear, ask me.
3. Call the skills tool with op "lint", the protocol as content, and the runbook's whole text, \
unchanged, as original. Fix each problem, and put back each passage that it lists, unless the \
protocol says it in other words.
4. Call it again with op "propose" and the same content and original.
5. Tell me how to review the proposal, what you left out, and which checks and locks are yours \
and not the author's.

{example}"""


def get(arguments: dict[str, str]) -> types.GetPromptResult:
    if arguments.keys() != {"runbook"} or not arguments["runbook"].strip():
        cause = "This prompt takes one argument, runbook: a path, or a name in the catalog."
        raise Refused("invalid_argument", cause)
    runbook = json.dumps(arguments["runbook"], ensure_ascii=False)
    text = _INSTRUCTIONS.format(runbook=runbook, example=EXAMPLE)
    message = types.PromptMessage(role="user", content=types.TextContent(text=text))
    return types.GetPromptResult(description=PROMPT.description, messages=[message])
