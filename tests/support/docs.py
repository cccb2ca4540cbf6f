import re
import textwrap
from types import SimpleNamespace

from tests.support.site import ROOT


def examples(page, language):
    """The fenced blocks of one language in a page of the manual."""
    blocks = re.findall(rf"```{language}\n(.*?) *```", (ROOT / page).read_text(), re.DOTALL)
    return [textwrap.dedent(block) for block in blocks]


def example(page, word, language="python"):
    """The one block that has this word in it."""
    (found,) = [block for block in examples(page, language) if word in block]
    return found


def run(source, **names):
    """Run an example, and return what it defines."""
    exec(source, namespace := {"__name__": "example", **names})
    return SimpleNamespace(**namespace)
