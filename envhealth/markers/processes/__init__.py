"""The habitat and the named processes: their lives, restarts and open files."""
