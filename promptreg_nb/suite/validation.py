"""Checks that a loaded suite is consistent with itself and with the options."""

from promptreg_nb.errors import InputError
from promptreg_nb.suite.environment import validate_conversations
from promptreg_nb.suite.options import Options, format_flag
from promptreg_nb.suite.prompt_template import require_variables
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.variants.variant import Variant
from promptreg_nb.utils.paths import format_path


def validate_suite(suite: Suite, options: Options) -> None:
    """Raise InputError if `suite` can't be run, or if one of the model `options` would have no effect."""
    for variant in filter(None, (suite.old, suite.new)):
        _validate_variant(suite, variant)
    require_variables(suite.judge_prompt, "the judge's prompt", suite.cases)
    _validate_rubric(suite)
    validate_conversations(suite)
    _require_used_options(suite, options)


def _validate_variant(suite: Suite, variant: Variant) -> None:
    if variant.generator and not variant.generator.model:
        fix = "Pass --model." if suite.is_bare else 'Set "generator: {model: ...}", or pass --model.'
        raise InputError(f"{format_path(suite.path)}: no model is named to generate the replies. {fix}")
    if variant.kind == "git":
        variant.validate_prompt(suite.cases, alternative_fix="name another revision")
    elif variant.kind == "baseline":
        fix = f"delete {format_path(suite.baseline_path)} and save a new baseline"
        for case in suite.cases:
            variant.get_producer(case).validate_prompt([case], "the baseline's prompt", fix)
    else:
        variant.validate_prompt(suite.cases)


def _validate_rubric(suite: Suite) -> None:
    if not suite.rubric:
        return
    location, (min_score, max_score) = format_path(suite.path), suite.rubric.scale
    if not suite.judge:
        raise InputError(f'{location}: only a judge can score the rubric. Add "judge: {{model: ...}}", or remove it.')
    if 0 < suite.rubric.pass_score <= max_score <= 10:
        raise InputError(
            f"{location}: rubric.pass_score is {suite.rubric.pass_score:g}, which nearly every reply reaches: it is "
            "out of 100, not on the rubric's scale. Write 50 for the middle score, or 0 for no threshold."
        )
    if suite.judge.weighted_scores and (min_score < 0 or max_score > 9):
        raise InputError(f"{location}: weighted_scores needs a scale of single digits, not {min_score} to {max_score}.")


def _require_used_options(suite: Suite, options: Options) -> None:
    """Raise InputError for a model option that no side uses, since the run would pass without testing that model."""
    for name, sides in (
        ("new_model", [suite.new]),
        ("model", [suite.old, suite.new]),
        ("param", [suite.old, suite.new]),
    ):
        if getattr(options, name) and not any(side and side.generator and side.kind != "baseline" for side in sides):
            raise InputError(
                f'{format_flag(name)} has no effect, since new ("{suite.new.source}") is not a prompt that promptreg '
                "sends to a model. Remove the option, or name a prompt file with --new."
            )
