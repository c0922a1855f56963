"""Converts promptfoo's tests, prompts and providers. Imported code is never run."""

from promptreg_nb.curation.importers.promptfoo.reader import is_promptfoo, read_promptfoo

__all__ = ["is_promptfoo", "read_promptfoo"]
