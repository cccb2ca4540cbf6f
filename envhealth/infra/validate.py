"""Validation of input, with limits that are the same on SQLite and PostgreSQL."""

import re
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from itertools import islice
from typing import TypeVar
from uuid import UUID

from django.utils import timezone

from envhealth.core.marker import KEY_PATTERN
from envhealth.core.text import quoted, storable
from envhealth.infra.errors import InvalidInputError

T = TypeVar("T")

KEY = 255
SOURCE_REF = 500
TITLE = 500
BODY = 100_000
BATCH = 10_000
INTEGER = (1 << 63) - 1


def text(field: str, value: object, limit: int, *, required: bool = True) -> str:
    """Validate free text. Characters that cannot be stored are replaced, and the rest is kept."""
    if not isinstance(value, str):
        raise InvalidInputError(field, f"must be text, not {type(value).__name__}.")
    if len(value) > limit:
        raise InvalidInputError(field, f"has {len(value):,} characters; the limit is {limit:,}.")
    if required and not value.strip():
        raise InvalidInputError(field, "must not be empty.")
    return storable(value)


def key(field: str, value: object, limit: int = KEY) -> str:
    """Validate an identifier. It is refused and never altered, so that two cannot become one."""
    if isinstance(value, UUID) or (type(value) is int and abs(value) < 1 << 128):
        value = str(value)
    if (checked := text(field, value, limit)) != value:
        raise InvalidInputError(field, "must not hold NUL or a lone surrogate.")
    return checked


def name(value: object, longest: int) -> str:
    """Validate the name of a process, a call or a job, which becomes part of a marker's key."""
    if is_name(value, longest):
        return str(value)
    wanted = f"must be an ASCII letter and up to {longest - 1} letters, digits, _ . or -"
    raise InvalidInputError("name", f"{wanted}, not {quoted(value)}.")


def is_name(value: object, longest: int) -> bool:
    if not isinstance(value, str):
        return False
    return len(value) <= longest and bool(re.fullmatch(KEY_PATTERN, value))


def choice(field: str, value: object, choices: Collection[T]) -> T:
    for known in choices:
        if value == known:
            return known
    listed = ", ".join(map(str, choices))
    raise InvalidInputError(field, f"must be one of {listed}, not {quoted(value)}.")


def flag(field: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InvalidInputError(field, f"must be True or False, not {type(value).__name__}.")
    return value


def whole_number(field: str, value: object, limit: int = INTEGER, *, least: int = 0) -> int:
    if type(value) is not int or not least <= value <= limit:
        raise InvalidInputError(field, f"must be a whole number from {least} to {limit:,}.")
    return value


def moment(field: str, value: object) -> datetime:
    """An aware datetime, or one in ISO 8601 form."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise InvalidInputError(field, "must be like 2027-01-04T07:00:00+08:00.") from None
    if not isinstance(value, datetime):
        raise InvalidInputError(field, f"must be a datetime, not {type(value).__name__}.")
    if timezone.is_naive(value):
        raise InvalidInputError(field, f"is a naive datetime ({value}); give it a time zone.")
    if not 1980 <= value.year <= 2999:
        raise InvalidInputError(field, f"must be in the years 1980 to 2999, not {value.year}.")
    return value.astimezone(UTC)


def batch(field: str, items: Iterable[T]) -> list[T]:
    if isinstance(items, str | bytes | dict) or not isinstance(items, Iterable):
        raise InvalidInputError(field, f"must be a list, not {type(items).__name__}.")
    listed = list(islice(items, BATCH + 1))
    if len(listed) > BATCH:
        raise InvalidInputError(field, f"has more than {BATCH:,} items; send them in parts.")
    return listed


def one_or_more(field: str, items: Iterable[str]) -> list[str]:
    """One string is a list of one."""
    return [items] if isinstance(items, str) else batch(field, items)
