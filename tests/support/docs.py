import re
import textwrap

from tests.support.site import ROOT


def examples(page, language):
    """The fenced blocks of one language in a page of the manual."""
    blocks = re.findall(rf"```{language}\n(.*?) *```", (ROOT / page).read_text(), re.DOTALL)
    return [textwrap.dedent(block) for block in blocks]
