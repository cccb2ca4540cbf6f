"""Help for a marker that brings sentences of its own."""

from envhealth.core.phrases import Label, Phrases, Tenses, Trouble
from envhealth.core.state import Step


def trouble_phrases(now: Label, was: Label, over: Label, **special: Label | Tenses) -> Phrases:
    """`over` is the title when it has ended. `special` has other words for a value or a level."""

    def trouble(found: Trouble) -> Tenses:
        words = special.get(str(found.value)) or special.get(found.level, now)
        return words if isinstance(words, tuple) else (words, was)

    def title(step: Step) -> Label | None:
        if step.ends_trouble:
            return over
        if step.event in ("opened", "worsened", "moved") and step.level != "ok":
            return trouble(Trouble(step.after, step.level))[0]
        return None

    return Phrases(trouble, title)
