"""A user's regex, validated and run with a timeout."""

import regex

from promptreg_nb.errors import InputError
from promptreg_nb.rules.arguments import format_argument
from promptreg_nb.rules.outcome import CheckError


class Pattern:
    """A compiled regex whose searches time out after `REGEX_TIMEOUT_S`."""

    def __init__(self, source: str) -> None:
        if "\b" in source:
            raise InputError(
                f'{format_argument(source)} contains a backspace: that is what "\\b" means in double quotes. '
                "Use single quotes in YAML, or two backslashes in JSON."
            )
        try:
            self._compiled = regex.compile(source)
        except (regex.error, ValueError, OverflowError, RecursionError) as error:
            raise InputError(
                f"'{source}' is not a regex: {error}. Put a backslash before a literal ( [ * + or ?."
            ) from None
        if (source.endswith("|") and not source.endswith("\\|")) or source.startswith("|"):
            raise InputError(f"'{source}' matches every reply, since one side of a | is empty. Remove that |.")
        self.source = source

    def find_match(self, text: str) -> str | None:
        """Return the first match in `text`, or None. Raise CheckError on timeout."""
        try:
            match = self._compiled.search(text, timeout=REGEX_TIMEOUT_S)
        except TimeoutError:
            raise CheckError(
                f"the regex '{self.source}' took over {REGEX_TIMEOUT_S:g} s. Look for a repeat inside a repeat."
            ) from None
        return None if match is None else match[0]


# The timeout of one search in one reply.
REGEX_TIMEOUT_S = 2.0
