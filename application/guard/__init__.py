"""The agent's own tool calls: judging each before it is made, and recording what came of it."""
