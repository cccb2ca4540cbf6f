"""The monitoring rules, as pure functions and frozen values, with no Django and no I/O."""
