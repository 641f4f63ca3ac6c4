"""Agent Skills: a name and a description in the front matter of SKILL.md, then free Markdown."""

import re
from pathlib import PurePath

from bythebook.adapters.formats.header import Header
from bythebook.adapters.formats.problems import Report
from bythebook.adapters.formats.source import Passage
from bythebook.domain.documents import Skill

_ISSUE_TEMPLATE_KEYS = {"about", "labels", "assignees"}
_NAME = re.compile(r"(?=.{1,64}$)[^\W_]+(-[^\W_]+)*")
_DESCRIPTION_LENGTH = 1_024
_BUNDLED = re.compile(
    r"\]\((?:\./)?(\w[\w./-]{0,200}\.\w+)[)#]"
    r"|(?<![\w/.-])(?:\./)?((?:scripts|references|assets)/[\w./-]{1,200}\.\w+)"
)


def claims(header: Header, path: str | None) -> bool:
    keys = set(header.keys)
    if is_skill_file(path) or header.text("kind") == "skill":
        return True
    if (path or "").lower().endswith(".sop.md") or keys & _ISSUE_TEMPLATE_KEYS:
        return False
    return {"name", "description"} <= keys


def read(header: Header, body: Passage, report: Report) -> Skill:
    name, description = header.name(), header.description
    if not description:
        raise report.invalid(
            header.line("description"),
            "The skill has no description, so no agent would know when to load it",
            "Start the file with front matter that has `name` and `description`.",
        )
    if is_skill_file(report.path):
        _warn_of_departures_from_the_specification(header, name, description, report)
    return of(name, description, header, body)


def of(name: str, description: str, header: Header, body: Passage) -> Skill:
    return Skill(
        kind="skill",
        name=name,
        description=description,
        area=header.text("area"),
        triggers=header.texts("triggers"),
        tags=header.texts("tags"),
        disable_model_invocation=header.disables_model_invocation,
        body=body.text.strip("\n"),
    )


def linked_files(body: str) -> list[str]:
    """The files beside it that a skill's text links to, or names in the usual folders."""
    return [linked or named for linked, named in _BUNDLED.findall(body)]


def is_skill_file(path: str | None) -> bool:
    return PurePath(path or "").name.lower() == "skill.md"


def _warn_of_departures_from_the_specification(
    header: Header, name: str, description: str, report: Report
) -> None:
    line, folder = header.line("name"), PurePath(report.path or "").parent.name
    if "name" not in header.keys:
        report.warn(line, f"The skill has no `name`, so it is named {name!r}", "Add one.")
    elif not _NAME.fullmatch(name) or name != name.lower():
        fix = "Use at most 64 lowercase letters, digits and single hyphens."
        report.warn(line, "Other tools may reject the skill's name", fix)
    elif folder not in ("", "..", name):
        cause = f"The skill's name differs from that of its folder, {folder!r}"
        report.warn(line, cause, "Other tools expect them to match: rename one.")
    if len(description) > _DESCRIPTION_LENGTH:
        cause = f"Other tools may reject a description of over {_DESCRIPTION_LENGTH:,} characters"
        report.warn(header.line("description"), cause, "Shorten it.")
