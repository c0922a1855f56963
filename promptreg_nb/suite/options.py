"""The options of a run, shared by the command line, the notebook and `pr.run`."""

import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, JsonValue, ValidationError, ValidationInfo, field_validator, model_validator

from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.suite.recorded_url import to_recorded_url
from promptreg_nb.utils.i18n import Language
from promptreg_nb.utils.paths import get_project_root
from promptreg_nb.utils.strict_model import Strict
from promptreg_nb.utils.validation import format_key_path, to_input_error
lazy from promptreg_nb.formats.documents import parse_document


def format_flag(name: str) -> str:
    """Return the command-line flag of the option `name`."""
    return f"--{name.replace('_', '-')}"


def _define_option(description: str, metavar: str | None = None, **limits: Any) -> Any:
    return Field(default=None, description=description, title=metavar, **limits)


def _define_switch(description: str) -> Any:
    return Field(default=False, description=description)


class Options(Strict):
    """Each field is a command-line flag and a keyword. Field order is the order in `--help` and in printed commands."""

    # Variants
    old: Any = _define_option("a prompt file, git:REF, baseline or none", "VARIANT")
    new: Any = _define_option("the same, for the new side", "VARIANT")
    label: str | None = _define_option("a name for the new version", "TEXT")
    note: str | None = _define_option("what changed and why; stored in the history and the baseline", "TEXT")

    # Selection
    cases: Any = _define_option("a case file to use instead of the suite's", "FILE")
    encoding: str | None = _define_option("the encoding of files that are not Unicode; overrides the suite's", "NAME")
    category: tuple[str, ...] | None = _define_option("run this category only; may be repeated", "NAME")
    case: tuple[str, ...] | None = _define_option("run this case only; may be repeated", "ID")
    holdout: bool = _define_switch("also run the holdout cases")
    repeats: int | None = _define_option("the number of replies per case on each side", "N", ge=1, le=1000)

    # Models
    model: str | None = _define_option("the generator of both sides", "MODEL")
    new_model: str | None = _define_option("the generator of the new side only", "MODEL")
    base_url: str | None = _define_option("the generator's endpoint", "URL")
    api_key_env: str | None = _define_option("the environment variable with the generator's API key", "NAME")
    param: dict[str, JsonValue] | None = _define_option(
        "a generator parameter; may be repeated; K=null removes one", "K=V"
    )
    judge_model: str | None = _define_option("the judge", "MODEL")
    judge_base_url: str | None = _define_option("the judge's endpoint", "URL")
    judge_api_key_env: str | None = _define_option("the environment variable with the judge's API key", "NAME")
    judge_param: dict[str, JsonValue] | None = _define_option("a judge parameter; may be repeated", "K=V")
    judge_prompt: str | None = _define_option("a file of instructions for the judge", "FILE")

    # Execution
    fresh: bool = _define_switch("generate new replies instead of reusing cached ones")
    concurrency: int | None = _define_option("the maximum number of calls in flight (default: adaptive)", "N", ge=1)
    max_cost: float | None = _define_option("spend at most this many US dollars", "USD", ge=0)
    batch: bool = _define_switch("send the planned calls through the OpenAI Batch API, at half price")
    dask: str | None = _define_option("run Python variants on this dask.distributed cluster", "ADDRESS")

    # Output
    save_baseline: bool = _define_switch("accept the new side as the suite's baseline")
    force: bool = _define_switch("save the baseline even if the gate fails or old has errors")
    html: bool = _define_switch("also write report.html")
    language: Language | None = _define_option("the language of reports: en or zh; overrides the suite's", "LANG")
    out: str | None = _define_option("the directory for the reports (default: outputs/SUITE/RUN)", "DIR")
    store: str | None = _define_option("the response cache (default: outputs/store.sqlite)", "FILE")

    @classmethod
    def from_keywords(cls, options: dict[str, Any]) -> Self:
        """Validate `options`. Raise InputError, naming the flag, for an invalid one."""
        values = {name: os.fspath(value) if isinstance(value, Path) else value for name, value in options.items()}
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise to_input_error(
                error, lambda path: format_flag(format_key_path(path)) if path else "options"
            ) from None

    @field_validator("*", mode="before")
    @classmethod
    def _reject_empty_string(cls, value: Any, info: ValidationInfo) -> Any:
        """Reject an empty string, which an unset shell variable expands to, instead of using the suite's setting."""
        if isinstance(value, str) and not value.strip() and info.field_name not in ("label", "note"):
            raise ValueError("is empty. Give it a value, or leave it out.")
        return value

    @field_validator("category", mode="before")
    @classmethod
    def _wrap_single_value(cls, raw_value: Any) -> Any:
        return [raw_value] if isinstance(raw_value, str | int) else raw_value

    @field_validator("case", mode="before")
    @classmethod
    def _parse_case_ids(cls, raw_value: Any) -> Any:
        case_ids = [raw_value] if isinstance(raw_value, str | int) else raw_value
        if isinstance(case_ids, list | tuple) and not case_ids:
            raise ValueError("is empty. Name at least one case id, or leave it out.")
        return case_ids

    @field_validator("old", "new", mode="before")
    @classmethod
    def _parse_inline_mapping(cls, raw_value: Any) -> Any:
        """Parse a mapping passed as command-line text: `--new '{replies: replies.jsonl}'`."""
        if isinstance(raw_value, str) and raw_value.startswith("{"):
            return parse_document(raw_value, "the variant")
        return raw_value

    @field_validator("param", "judge_param", mode="before")
    @classmethod
    def _parse_assignments(cls, raw_value: Any) -> Any:
        if isinstance(raw_value, str | list | tuple):
            params: dict[str, Any] = {}
            for name, value in map(_parse_assignment, [raw_value] if isinstance(raw_value, str) else raw_value):
                if name in params:
                    raise ValueError(f'"{name}" is set more than once. Keep one.')
                params[name] = value
            return params
        return raw_value

    @model_validator(mode="after")
    def _validate_model_settings(self) -> Self:
        """Validate the overrides as `ModelSettings`, which rejects an API key passed as a value."""
        variants = [variant for variant in (self.old, self.new) if isinstance(variant, dict)]
        for settings in (self.get_model_overrides(), self.get_model_overrides("judge_"), *variants):
            try:
                ModelSettings.model_validate(
                    {key: settings[key] for key in settings.keys() & ModelSettings.model_fields}
                )
            except ValidationError as error:
                raise ValueError(to_input_error(error, format_key_path)) from None
        return self

    @model_validator(mode="after")
    def _reject_partial_baseline(self) -> Self:
        if self.case and self.save_baseline:
            raise ValueError("--save-baseline can't be combined with --case, which leaves the other cases untested.")
        return self

    def get_model_overrides(self, prefix: str = "") -> dict[str, Any]:
        """Return the `ModelSettings` fields that these options replace. `prefix` is "judge_" for the judge."""
        names = {"model": "model", "base_url": "base_url", "api_key_env": "api_key_env", "params": "param"}
        return {key: value for key, name in names.items() if (value := getattr(self, prefix + name)) is not None}

    @property
    def store_path(self) -> Path:
        return get_project_root() / Path(self.store or "outputs/store.sqlite").expanduser()

    def to_report_options(self) -> dict[str, object]:
        """Return the options that determine what is compared and cached, as JSON data with no credential."""
        unrecorded_names = {
            "fresh",
            "concurrency",
            "max_cost",
            "batch",
            "dask",
            "save_baseline",
            "force",
            "html",
            "out",
        }
        set_options = {name: value for name, value in self if value is not None and value is not False}
        return {name: to_recordable(name, value) for name, value in set_options.items() if name not in unrecorded_names}


JUDGE_OPTIONS = tuple(name for name in Options.model_fields if name.startswith("judge_"))
IN_MEMORY = "(a DataFrame)"


def require_known_options(options: Mapping[str, Any], known: Collection[str], command: str) -> None:
    """Raise InputError for an option that `command` does not take, unless it is a run's option left at its default."""
    for name, value in options.items():
        is_default = name in Options.model_fields and value is Options.model_fields[name].default
        if name not in known and not is_default:
            hint = "" if name in Options.model_fields else format_suggestion(name, known)
            raise InputError(f'"{name}" is not an option of {command}, which takes: {", ".join(known)}.{hint}')


def to_recordable(name: str, value: Any) -> object:
    """Return the value of option `name` as JSON data that contains no credential."""
    if isinstance(value, dict):
        return {key: to_recordable(key, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_recordable(name, item) for item in value]
    if isinstance(value, Path):
        return value.as_posix()
    if isinstance(value, str) and name.endswith("base_url"):
        return to_recorded_url(value)
    return value if value is None or isinstance(value, str | int | float) else IN_MEMORY


def _parse_assignment(text: object) -> tuple[str, Any]:
    name, equals, value = str(text).partition("=")
    if not (name and equals):
        raise ValueError("write it as NAME=VALUE, such as temperature=0.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, {"True": True, "False": False}.get(value, value)
