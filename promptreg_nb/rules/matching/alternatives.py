"""Splits a banned regex into its alternatives, so that the gate can compare them one by one."""

import re

_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.DOTALL)
_LEADING_FLAGS = re.compile(r"(?:\(\?[aimsu]+\))*")
_ENCLOSING_GROUP = re.compile(r"((?:\\b)?\((?:\?:)?)(?!\?)(.+)(\)(?:\\b)?)", re.DOTALL)
# Backreferences, recursion, conditionals and inline flags make one alternative depend on another.
_CROSS_REFERENCE = re.compile(r"\\[1-9g]|\(\?(?![:=!]|<[=!])")


def split_alternatives(source: str) -> list[str]:
    r"""Return one regex for each alternative of `a|b` or `\b(a|b)\b`, or `[source]` if they are not independent."""
    body = _LEADING_FLAGS.sub("", source, count=1)
    flags = source.removesuffix(body)
    if _CROSS_REFERENCE.search(body):
        return [source]
    if len(branches := _split_branches(body)) > 1:
        return [flags + branch for branch in branches]
    if (group := _ENCLOSING_GROUP.fullmatch(body)) and (branches := _split_branches(group[2])):
        return [flags + group[1] + branch + group[3] for branch in branches]
    return [source]


def _split_branches(source: str) -> list[str]:
    """Split `source` at each `|` outside groups and classes. Return [] if its parentheses are unbalanced."""
    branches, depth = [""], 0
    for token in _TOKEN.findall(source):
        depth += (token == "(") - (token == ")")
        if depth < 0:
            return []
        if token == "|" and depth == 0:
            branches.append("")
        else:
            branches[-1] += token
    return branches if depth == 0 else []
