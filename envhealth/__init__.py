"""Environment awareness for a long-running agent. The public names are in `envhealth.api`."""

__version__ = "0.4.0"
