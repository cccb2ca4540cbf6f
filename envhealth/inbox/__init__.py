"""Notices: their words, and their rows."""
