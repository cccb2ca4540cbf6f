"""Hiding secrets in text, by their shape.

The text comes from outside, so every pattern must take time in proportion to it. A scan that can
fail is therefore bounded, or stops where the next attempt would begin.
"""

import re

# How Python's `subprocess` quotes a command, which may have several lines: between single quotes,
# or since Python 3.15 as its repr.
_PYTHON_END = (
    r"""['")\]]\ (?:returned\ non-zero|timed\ out\ after\ [\d.-]|died\ with\ (?:<Sig|unknown))"""
)
_PYTHON_START = rf"""
    Command\ (?: ' (?! [^\s'"]* (?!{_PYTHON_END}) '\ )  # but not "Command 'frob' not found"
               | " (?! [^'"]* " )  # a repr has double quotes only around a single one
               | (?= [\[(] ["'] | [\[(]? (?: b["'] | \w*Path\( ) ) )
"""
_PYTHON_COMMAND = re.compile(
    rf"{_PYTHON_START} (?P<python> (?s:.*?) (?={_PYTHON_END}) .* ) (?={_PYTHON_END}) .\ ",
    re.VERBOSE,
)
# The other ways in which a command is echoed or quoted. The named group is the command.
_COMMANDS = re.compile(
    _PYTHON_START
    + r"""(?P<python> .* )  # its end was cut off
    # A shell's trace. Bash quotes an argument that has several lines.
    | ^ \++ (?: [^\s+] \S{0,200} [>:] )? \ (?P<trace> (?: (?<=[ =']) '[^']*' (?=[\s\\]) | . )* )
    # A script that npm, pnpm or Yarn is about to run, or that has failed.
    | ^ (?: [>$] | npm\ (?: error | ERR! )\ command ) \ (?=[A-Za-z./]) (?P<script> .* )
    # All the others run to the end of the line: Node's errors, ...
    | (?: Command\ (?: failed | was\ killed | timed\ out ) [^:\n]{0,60} :\ +
        # ... Bash's report of a killed command, or of one that it cannot parse, ...
        | (?: line\ \d+: | ^\ ) \ {1,8} \d+ \ [A-Z] [\w /]{1,40}? (?: \ \ | \(core\ dumped\) )
          [ |]*
        | line\ \d+:\ `
        # ... and the fields of an error or a result that was printed whole.
        | \b (?: CalledProcessError\( -?\d+,\ | TimeoutExpired\( | CompletedProcess\(args= )
        | <Popen:\ returncode:\ \S{1,9}\ args:\ +
        | \b cmd ["']? [:=] \ ? (?=["'\[]) )
      (?P<line> .* )
    | (?<= \b spawnargs ) (?P<arguments> ["']? : .* )
    """,
    re.VERBOSE | re.MULTILINE,
)
# The start of a command: a list's bracket, any variables that a shell sets, and the program. A
# backslash may be the shell's or a repr's, so nothing after a value that has one is safe.
_PROGRAM = re.compile(
    r"""
    [\[(]? (?: \w*Path\( | b(?=["']) )? ["']?
    (?: \w+= (?: "[^"\\]*" | '[^']*' | [^\s"'\\(`{] )* \ + )*
    (?P<program> [\w./+~-]* )
    """,
    re.VERBOSE,
)
_FIRST_WORD = re.compile(r"'?(?P<program>[\w./+~\[:-]*)")

_URL = re.compile(r"://\S*")
_URL_USER = re.compile(r"://(?:[^\s/:@]*:\S*|[^\s/]*)(?=@)")  # a password may hold a slash
# The group is what comes before the secret.
_CREDENTIALS = re.compile(
    r"""
    ( (?<![\w-]) (?:-[uU]\ ?|--(?:proxy-)?user[=\ ]) ["']? [^\s:]{0,100} : ) \S+  # as curl takes it
    | ( (?<![\w-]) --(?:password|passwd|pass|token|secret|api-key) \ + ) \S+
    | ( \b (?:mysql|mariadb|sshpass) \w* \b (?: (?! \b (?:mysql|mariadb|sshpass) ) . )*? \ -p\ ? )
      \S+
    | ( (?i: password | passwd | passphrase | (?<![a-z]) (?:pwd|pass) | secret | token | signature
           | api[_-]?key | (?<=[?&;]) sig )
        (?: = | ["'] \ ? [:=] \ ? | \ ? [:=] \ ? (?=["']) )
        # With no quotes, "token: end of input" and "/etc/passwd: Permission denied" are prose.
        | (?i: (?<!/) (?: password | passwd | passphrase | secret ) | api[_-]?key | [_-]token
             | token (?= :\ ? \S{0,30} \d ) )
          \ ? [:=] [ \t]* )
      (?: "[^"]*" | '[^']*' | [^\s&]+? (?= \)? (?:[\s&]|$) ) )
    """,
    re.VERBOSE,
)
_TOKEN = re.compile(
    r"""
    (?i: (?<=bearer\ ) | (?<=basic\ ) ) (?! authentication | authorization ) [\w.+/=-]{8,}
    | (?i: \b [\w-]{0,30} (?:key|secret|token|password) ["']? \ ? [=:] \ ? ["']? ) [^\s"',]{8,}
    | \b (?:sk|pk|rk|gsk|hf|gh[pousr]|xox[a-z]|xai) [-_] [\w*-]{6,}  # well-known prefixes
    # Google's keys, Telegram's tokens and Slack's webhooks, and then UUIDs.
    | \b AIza [\w-]{30,} | [0-9]{6,12} : [\w-]{30,} | (?<=/services/) T\w+/\w+/\w+
    | \b [0-9a-f]{8} (?:-[0-9a-f]{4}){3} -[0-9a-f]{12}
    # A long word that has a run of letters mixed with digits, or a very long run of letters.
    | (?<![\w+=-]) (?=[\w+=-]{16}) [\w+=-]*?
      (?: (?=[a-zA-Z]{0,11}[0-9]) (?=[0-9]{0,11}[a-zA-Z]) [a-zA-Z0-9]{12} | [a-zA-Z0-9]{32} )
      [\w.+/=%-]*
    """,
    re.VERBOSE | re.ASCII,
)


def without_arguments(text: str) -> str:
    """Reduce each echoed or quoted command to its program, since any argument may be a secret."""
    # Each start that has an end lies before the last end. Searching for the others' would be slow.
    last = max((end.end() for end in re.finditer(_PYTHON_END, text)), default=0)
    text = _PYTHON_COMMAND.sub(_program_only, text[:last]) + text[last:]
    return _COMMANDS.sub(_program_only, text)


def without_credentials(text: str) -> str:
    """Hide what the text itself marks as a password, a token or a signature."""
    text = _URL.sub(_url_without_user, text)
    return _CREDENTIALS.sub(lambda found: f"{found[found.lastindex or 0]}***", text)


def without_tokens(text: str) -> str:
    """Hide what merely looks like a token. This also hides some ids and hashes."""
    return _TOKEN.sub("***", text)


def _program_only(found: re.Match[str]) -> str:
    kind = found.lastgroup or ""
    if kind == "arguments":
        return ""
    # Some shells trace a variable's value without quotes, so that no later word is safe.
    start = (_FIRST_WORD if kind in ("trace", "script") else _PROGRAM).match(found[kind])
    program = start["program"].rpartition("/")[2] if start else ""
    if kind == "python":
        return f"{program} "
    return found.string[found.start() : found.start(kind)] + program


def _url_without_user(found: re.Match[str]) -> str:
    before, at, after = found[0].rpartition("@")
    return _URL_USER.sub("://***", before + at) + after
