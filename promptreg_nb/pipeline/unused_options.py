"""Finds the options of a run that have no effect on its variants."""

from promptreg_nb.errors import InputError
from promptreg_nb.suite.options import Options, format_flag
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.i18n import translate_lazy

# If one of these had no effect, the verdict would be about something other than what was requested.
_REQUIRED_TO_APPLY = ("model", "new_model", "param", "repeats", "fresh", "force")


def require_applicable_options(options: Options, suite: Suite) -> None:
    """Raise InputError for an unused option that selects what is tested."""
    for name, reason in _find_unused_options(options, suite).items():
        if name in _REQUIRED_TO_APPLY:
            raise InputError(f"{format_flag(name)} has no effect: {reason}. Remove the option.")


def get_unused_option_warnings(options: Options, suite: Suite) -> list[str]:
    """Return a warning for each option that is set and has no effect."""
    return [
        translate_lazy(t"{format_flag(name)} was not used: {reason}.")
        for name, reason in _find_unused_options(options, suite).items()
    ]


def _find_unused_options(options: Options, suite: Suite) -> dict[str, str]:
    """Return the reason for each option that is set and has no effect."""
    variants = [variant for variant in (suite.old, suite.new) if variant]
    # A baseline keeps the model settings that it was saved with.
    configurable = [variant for variant in variants if variant.generator and variant.kind != "baseline"]
    reasons: dict[str, str] = {}
    if not configurable:
        names = ("model", "param", "base_url", "api_key_env")
        reasons |= dict.fromkeys(names, translate_lazy("both sides are recorded replies, Python apps or the baseline"))
    if not any(variant is suite.new for variant in configurable):
        reasons["new_model"] = translate_lazy(
            t'the new side ("{suite.new.source}") is not a prompt on a configurable model'
        )
    if not any(variant.can_generate for variant in variants):
        sampling_names = ("fresh", "repeats") if options.repeats != 1 else ("fresh",)
        reasons |= dict.fromkeys(sampling_names, translate_lazy("both sides are recorded replies"))
    if not any(variant.app for variant in variants):
        reasons["dask"] = translate_lazy("neither side is a Python app")
    if not (suite.judge or suite.environment.simulator or any(variant.generator for variant in variants)):
        reasons["batch"] = translate_lazy("this run calls no model")
    if not options.save_baseline:
        reasons["force"] = translate_lazy("it applies only to --save-baseline")
    return {name: reason for name, reason in reasons.items() if getattr(options, name)}
