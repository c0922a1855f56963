"""Warns of the parts of a prompt's file that have no effect."""

from collections.abc import Iterator

from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.text import join_truncated


def list_prompt_warnings(suite: Suite) -> Iterator[str]:
    """Yield a warning for each prompt file with settings, such as a Prompty file's `model`, that are not applied."""
    unused_keys = {
        variant.source: variant.model_prompt.unused_keys
        for variant in (suite.old, suite.new)
        if variant and variant.model_prompt and variant.model_prompt.unused_keys
    }
    for source, keys in unused_keys.items():
        yield (
            translate_lazy(
                t"{source}: these keys are not used: {join_truncated(list(keys))}. Only the messages are read. "
                t'Set the model and its parameters under "generator", and variables in the cases.'
            )
        )
