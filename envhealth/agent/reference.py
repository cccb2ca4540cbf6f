"""The last line of a block, from which a later turn learns what that block has said.

It has short digests of facts, as in `[ref !k3Jd9 Qm2xa Zp4cU=r7Tb0]`, and none of their words. So
neither a template, a label nor the language changes what counts as said.
"""

import base64
import hashlib
import re
from dataclasses import dataclass, field
from typing import Self

from envhealth.agent.messages import CLOSING, OPENING

_LINE = re.compile(rf"\n\[ref((?: [\w!=]+)*)\]{CLOSING}\Z")


def digest(*facts: object) -> str:
    """Five letters or digits, which are the same whenever these facts are."""
    hashed = hashlib.sha256(repr(facts).encode()).digest()
    return base64.b64encode(hashed, altchars=b"Xx").decode()[:5]


@dataclass(frozen=True)
class Reference:
    wrong: str = ""  # of all that is wrong now. Empty if nothing is.
    told: frozenset[str] = frozenset()  # of each thing that stays true once it is said
    values: dict[str, str] = field(default_factory=dict)  # of a marker's key, and of its value

    @classmethod
    def of(cls, block: str) -> Self | None:
        """None if the block has no reference."""
        if not (line := _LINE.search(block)):
            return None
        wrong, told, values = "", set(), {}
        for word in line[1].split():
            key, equals, value = word.partition("=")
            if equals:
                values[key] = value
            elif word.startswith("!"):
                wrong = word.removeprefix("!")
            else:
                told.add(word)
        return cls(wrong, frozenset(told), values)

    def add_to(self, block: str) -> str:
        """A host's template may omit the tags, but a later turn finds the block by them."""
        words = [f"!{self.wrong}"] if self.wrong else []
        words += [*sorted(self.told), *(f"{key}={value}" for key, value in self.values.items())]
        line = " ".join(["ref", *words])
        if OPENING not in block or CLOSING not in block:
            block = f"{OPENING}{block}{CLOSING}"
        head, _closing, tail = block.rpartition(CLOSING)
        return f"{head}\n[{line}]{CLOSING}{tail}"
