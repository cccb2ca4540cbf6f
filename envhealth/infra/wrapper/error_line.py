"""Choosing the line that states the error, from the end of a program's stderr.

It is the last line at the margin that reports an error. A heading such as "Traceback" stands for
the next line at the margin, and a line that only signs off stands for an error just above it. An
error after which the program has gone on writing does not count.
"""

import re

from envhealth.infra.masks import without_arguments

GOES_ON_AFTER = 10  # ordinary lines in a row

_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_BORDER = re.compile(r"^ +\| ")  # around the tracebacks of an exception group
_DETAIL = re.compile(r"\s|\d+: 0x")  # a numbered frame loses its indent from the tenth on

_LEVEL = re.compile(r"\b(ERROR|FATAL|CRITICAL|PANIC)\b")
_LESSER_LEVEL = re.compile(r"(?i)(warning|\b(warn|info|debug|notice|note|hint|detail))\b")
# What is said in passing: a remark in brackets, where the log is, and what was left open at exit.
_ASIDE = re.compile(r"^\([^()]*\)$|\bcomplete log\b|\bUnclosed (client|connect)")
_TROUBLE = re.compile(
    r"(?i)(error|exception|\b(fatal|panic|failed|failure|problem|cannot|can't|could not|couldn't"
    r"|unable|invalid|denied|refused|not found|no such|no space|timed out|killed))\b(?![\"'/])"
)
_HEADING = re.compile(r"\b(Traceback|panicked)\b")
_SIGN_OFF = re.compile(
    r"(?i)\b(exiting|aborting|giving up|exit (code|status) \d|error \d+$)|\(code \d+\)"
)
# What is never worth giving: rules and braces, and the frames, properties and version of a crash.
_FILLER = re.compile(r"\W*|\s+(at |\.\.\. |\w+: ).*|Node\.js v[\d.]+")


def error_line(text: str) -> str:
    """The line that states the error, or else the last one. It is not yet masked."""
    text = without_arguments("\n".join(_COLOURS.sub("", text).splitlines()))
    lines = [_BORDER.sub("", line) for line in text.splitlines() if line.strip()]
    chosen, ordinary = "", 0
    follows_heading = follows_error = False
    for line in lines:
        if _DETAIL.match(line):
            follows_error, ordinary = False, 0
        elif _HEADING.search(line) and line.endswith(":"):
            follows_heading, follows_error = True, False
        elif follows_heading or _reports_an_error(line):
            if not (follows_error and _SIGN_OFF.search(line)):
                chosen = line
            follows_heading, follows_error, ordinary = False, True, 0
        else:
            follows_error, ordinary = False, ordinary + 1
            if ordinary >= GOES_ON_AFTER:
                chosen = ""
    return chosen or next((line for line in reversed(lines) if not _FILLER.fullmatch(line)), "")


def _reports_an_error(line: str) -> bool:
    """Whether it is logged as an error, or names trouble in the form `who: what`."""
    trouble = _LEVEL.search(line) or (_TROUBLE.search(line) if ": " in line else None)
    if not trouble or _ASIDE.search(line):
        return False
    return not _LESSER_LEVEL.search(line, 0, trouble.start())
