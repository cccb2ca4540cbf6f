"""What `envhealth_run` puts around a command. Start at `Child` in child.py."""
