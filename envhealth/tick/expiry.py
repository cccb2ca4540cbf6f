"""Deleting frozen prompts whose day has passed."""

from datetime import date

from envhealth.models import Snapshot


def delete_before(day: date) -> None:
    Snapshot.objects.own().filter(day__lt=day).delete()
