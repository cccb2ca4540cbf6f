"""The built-in markers, their probes, and what processes report to them."""
