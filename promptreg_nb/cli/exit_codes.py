"""The exit codes of the promptreg command."""

EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}
BAD_INPUT, INTERRUPTED = 2, 130
