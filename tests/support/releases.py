"""The samples of what each release stored."""

from pathlib import Path

RELEASED = Path(__file__).parents[1] / "store/released"
LAST_MIGRATIONS = {"e377d5e": "0001", "ecfa8a7": "0004", "1b7122f": "0005", "61e3889": "0006"}
