"""Counts of the user's messages and conversations."""
