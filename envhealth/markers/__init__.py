"""The built-in markers, their probes, and the wording of their changes."""
