"""The types of stored fields."""

from typing import Annotated, Literal

from msgspec import Meta

# The constraints reject a damaged document before its values reach the database or datetime.
Text = Annotated[str, Meta(pattern=r"^[^\x00]*\Z")]
Token = Annotated[str, Meta(pattern=r"^[0-9a-f]{0,32}\Z")]
Count = Annotated[int, Meta(ge=0, lt=1 << 53)]
Time = Annotated[int, Meta(ge=0, lt=1 << 37)]  # Unix seconds
Number = Annotated[int, Meta(ge=-(1 << 60), le=1 << 60)] | Annotated[float, Meta(ge=-2e18, le=2e18)]
Value = Text | bool | int | float
Level = Literal["ok", "warning", "critical"]
