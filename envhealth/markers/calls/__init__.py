"""Tracked calls, and jobs with their schedules."""
