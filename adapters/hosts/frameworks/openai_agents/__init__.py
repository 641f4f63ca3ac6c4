"""The OpenAI Agents SDK. No hook of its continues a run, so the gate starts another."""
