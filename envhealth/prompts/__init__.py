"""What the agent is given."""
