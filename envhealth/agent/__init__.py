"""What the agent is given: the system prompt, each turn's context, and its tools."""
