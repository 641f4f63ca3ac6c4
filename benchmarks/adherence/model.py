"""A conversation with a model at an OpenAI-compatible URL. Each of its replies is one call."""

import json
from typing import NamedTuple

from openai import OpenAI

from bythebook import Tool


class Model(NamedTuple):
    client: OpenAI
    name: str
    as_json: bool  # for a model that cannot call tools: its replies are held to a JSON schema


class Chat:
    def __init__(self, model: Model, instructions: str, tools: list[Tool]) -> None:
        self._model, self._tools = model, tools
        if model.as_json:
            instructions = f"{_listing(tools)}\n\n{instructions}"
        self.messages = [{"role": "system", "content": instructions}]
        self.transcript: list[str] = []
        self.tokens = 0  # read and written, over all requests, whether cached or not

    def tell(self, text: str) -> None:
        self._add({"role": "user", "content": text})

    def forget(self) -> None:
        """Keeps the instructions and the user's request."""
        del self.messages[2:]

    def ask(self) -> tuple[str, object]:
        """The tool that the model calls, and its arguments. Both are empty if it names none."""
        if self._model.as_json:
            schema = {"name": "call", "schema": {"anyOf": list(map(_call_schema, self._tools))}}
            reply = self._complete(response_format={"type": "json_schema", "json_schema": schema})
            call = _parsed(reply.content) or {}
            return call.get("tool", ""), call.get("arguments")
        tools = [tool.to_openai() for tool in self._tools]
        reply = self._complete(tools=tools, tool_choice="required", parallel_tool_calls=False)
        if not reply.tool_calls:
            return "", None
        return reply.tool_calls[0].function.name, _parsed(reply.tool_calls[0].function.arguments)

    def answer(self, text: str) -> None:
        """Gives the result of the call."""
        if calls := self.messages[-1].get("tool_calls"):
            self._add({"role": "tool", "tool_call_id": calls[0]["id"], "content": text})
        else:
            self.tell(f"Result: {text}")

    def _complete(self, **options):
        if self._model.as_json:
            options |= {"max_tokens": 150, "temperature": 0}
        response = self._model.client.chat.completions.create(
            model=self._model.name, messages=self.messages, **options
        )
        self.tokens += response.usage.total_tokens
        reply = response.choices[0].message
        if reply.tool_calls:
            del reply.tool_calls[1:]
        self._add(reply.model_dump(exclude_none=True))
        return reply

    def _add(self, message: dict) -> None:
        self.messages.append(message)
        said = message.get("content") or message.get("tool_calls")
        self.transcript.append(f"{message['role']}: {said}")


def _listing(tools: list[Tool]) -> str:
    lines = [f"{t.name}({', '.join(t.schema['properties'])}): {t.description}" for t in tools]
    how = 'Each of your replies is one tool call, as {"tool": NAME, "arguments": {...}}. The tools:'
    return "\n".join([how, *lines])


def _call_schema(tool: Tool) -> dict:
    return {
        "type": "object",
        "properties": {"tool": {"const": tool.name}, "arguments": tool.schema},
        "required": ["tool", "arguments"],
        "additionalProperties": False,
    }


def _parsed(text: str | None) -> object:
    try:
        return json.loads(text or "")
    except ValueError:  # it was cut off
        return None
