"""A session's plan: the agent's own steps, where its runs' steps sit, and the stop gate."""
