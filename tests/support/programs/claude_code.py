"""Claude Code, and the Messages API."""

import json
import uuid

HISTORY = "messages"
TOOLS = """
Agent Bash DeferredToolPlaceholder Edit ListAgents Read ReportFindings ScheduleWakeup Skill
ToolSearch Workflow Write
"""
DECLARED = """
Agent Artifact AskUserQuestion Bash CronCreate CronDelete CronList EnterPlanMode EnterWorktree
ExitPlanMode ExitWorktree FileEdit FileRead FileWrite Glob Grep ListMcpResources Mcp Monitor
NotebookEdit OfferChromeSetup Projects ProposeGoal ProposeSkills PushNotification ReadMcpResource
ReadMcpResourceDir ReadNotifications RefreshMcpTools RemoteTrigger ReportFindings ScheduleWakeup
ShowOnboardingRolePicker TaskCreate TaskGet TaskList TaskStop TaskUpdate TodoWrite WebFetch
WebSearch Workflow
"""


def launch(home, url, conversation, env):
    command = ["claude", "-p", "Go", "--permission-mode", "default", "--session-id", conversation]
    allowed = "Bash,Write,Read,Agent,mcp__shop,mcp__bythebook,mcp__plugin_bythebook_bythebook"
    return [*command, "--no-session-persistence", "--allowedTools", allowed], {
        "ANTHROPIC_API_KEY": "none",
        "ANTHROPIC_BASE_URL": url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_TELEMETRY": "1",
        "MCP_CONNECT_TIMEOUT_MS": "60000",  # a busy machine starts the server slowly
    }


def answer(asked, move):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": uuid.uuid4().hex, "role": "assistant", "content": [], "usage": usage}
    yield {"type": "message_start", "message": message | {"type": "message", "model": "scripted"}}
    for index, (block, delta) in enumerate(_blocks(asked, move)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "end_turn" if isinstance(move, str) else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def _blocks(asked, move):
    if isinstance(move, str):
        yield {"type": "text", "text": ""}, {"type": "text_delta", "text": move}
        return
    offered = [tool["name"] for tool in asked["tools"]]
    for tool, arguments, id_ in move:
        name = next((each for each in offered if each.endswith(f"__{tool}")), tool)
        if tool == "Agent":
            arguments = {"description": "Help", "run_in_background": False, **arguments}
        block = {"type": "tool_use", "id": id_, "name": name, "input": {}}
        yield block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
