"""The schema of `suite.yaml`, and validation with errors that name the line."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from promptreg_nb.domain.conversation import DEFAULT_MAX_TOOL_STEPS
from promptreg_nb.domain.prompt_format import TemplateName
from promptreg_nb.domain.settings import GateSettings, JudgeSettings, ModelSettings, Rubric, SimulatorSettings, Veto
from promptreg_nb.errors import InputError
from promptreg_nb.formats.documents import parse_document
from promptreg_nb.formats.encodings import normalize_encoding_name
from promptreg_nb.formats.text import read_text
from promptreg_nb.suite.cases.expected import ExpectedSettings
from promptreg_nb.utils.i18n import Language
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.strict_model import Strict
from promptreg_nb.utils.validation import KeyPath, format_key_path, to_input_error


class VariantSpec(ModelSettings):
    prompt: str | None = None
    """A file, `FILE:KEY`, `git:REF`, `git:REF:path`, `baseline` or `none`. With `python`, it goes to the app."""
    template: TemplateName | None = None
    """How the prompt is filled from a case. Default: jinja for a Jinja or Prompty file, otherwise the suite's."""
    replies: Any = None
    """A file of replies recorded elsewhere."""
    columns: dict[str, str | None] | None = None
    """With `replies`: the column or dotted path that holds each field, such as `reply: choices.0.message.content`."""
    python: str | None = None
    """`file.py:function`: takes the case, returns the reply."""
    version: str | None = None
    """With `python`: replies are reused across runs under this version."""
    label: str | None = None
    note: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, raw_value: Any) -> Any:
        if isinstance(raw_value, dict):
            return {key: str(value) if isinstance(value, Path) else value for key, value in raw_value.items()}
        return {"replies": raw_value} if hasattr(raw_value, "columns") else {"prompt": raw_value}

    @model_validator(mode="after")
    def _require_one_kind(self) -> Self:
        kinds = [kind for kind in ("prompt", "replies", "python") if getattr(self, kind) is not None]
        if len(kinds) != 1 and kinds != ["prompt", "python"]:
            raise ValueError('a variant needs exactly one of "prompt", "replies" and "python".')
        if self.prompt in (None, "baseline", "none") and self.template:
            raise ValueError('"template" has no effect on a variant without a prompt file. Remove it.')
        applicable_keys = {
            "prompt": set() if self.prompt == "baseline" else set(ModelSettings.model_fields),
            "replies": {"columns"},
            "python": {"version", "timeout"},
        }[kinds[-1]]
        for key in sorted(self.model_fields_set - applicable_keys - {*kinds, "template", "label", "note"}):
            raise ValueError(f'"{key}" has no effect on this kind of variant. Remove it.')
        return self

    @property
    def model_overrides(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self.model_fields_set & ModelSettings.model_fields.keys()}


def _return_unchanged(raw_value: Any) -> Any:
    return raw_value


# One type in Python, so that an error names one cause; either form in the schema that editors read.
_Variant = Annotated[VariantSpec, BeforeValidator(_return_unchanged, json_schema_input_type=str | VariantSpec)]
_Tools = Annotated[Any, BeforeValidator(_return_unchanged, json_schema_input_type=str | list[dict[str, Any]])]
_Rubric = Annotated[Any, BeforeValidator(_return_unchanged, json_schema_input_type=str | Rubric)]


class SuiteFile(Strict):
    name: str | None = None
    """Default: the directory's name."""
    cases: tuple[str, ...] = ()
    """One case file or a list."""
    columns: dict[str, str | None] = Field(default_factory=dict)
    """The column or dotted path that holds each field of a case, such as `input: item.question`. null ignores one."""
    encoding: str | None = None
    """The encoding of case, reply and prompt files that are not Unicode, such as gbk or cp1252. Default: guessed."""
    old: _Variant | None = None
    """Default: baseline."""
    new: _Variant | None = None
    template: TemplateName = "default"
    """How prompts are filled from a case: `{{name}}` by default, Jinja, Python's `{name}` fields, or not at all."""
    generator: ModelSettings = ModelSettings.model_construct()
    tools: _Tools = None
    """The function definitions that the generator is offered: a JSON or YAML file, or inline."""
    tool_handler: str | None = None
    """`file.py:function`: `handle(name, arguments, state)` answers the calls that a case's `tool_results` do not."""
    max_tool_steps: int = Field(default=DEFAULT_MAX_TOOL_STEPS, ge=1, le=1000)
    """The rounds of tool calls that are answered in one turn. A model that needs more fails `complete`."""
    simulator: SimulatorSettings | None = None
    """The model that plays each `simulated_user`. Default: the judge's."""
    judge: JudgeSettings | None = None
    """Leave it out for a rules-only suite."""
    rubric: _Rubric = None
    """A file, or inline."""
    checks: tuple[Any, ...] = ()
    """Applied to every case, each as `name: argument`."""
    expected: ExpectedSettings | None = None
    """How replies are compared with the expected answers of the cases."""
    vetoes: tuple[Veto, ...] = ()
    plugins: tuple[str, ...] = ()
    """Python files that register more kinds of check."""
    repeats: int = Field(default=1, ge=1, le=1000)
    report_language: Language = "en"
    """The language of reports and terminal output. Keys, ids and `reasons` in report.json stay English."""
    gate: GateSettings = GateSettings.model_construct()

    @field_validator("cases", "plugins", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _wrap_single_value(cls, raw_value: Any) -> Any:
        return [raw_value] if isinstance(raw_value, str) else raw_value

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str | None) -> str | None:
        try:
            return encoding and normalize_encoding_name(encoding)
        except InputError as error:
            raise ValueError(str(error)) from None

    @field_validator("name")
    @classmethod
    def _require_valid_directory_name(cls, name: str | None) -> str | None:
        if name is not None and (not name.strip(". ") or set(name) & set('/\\:*?"<>|') or not name.isprintable()):
            raise ValueError(f'"{name}" names the output directory, so it can\'t contain / \\ : * ? " < > or |.')
        return name


class AcceptanceFile(Strict):
    """`NAME.accept.yaml`: the gate settings of a bare case file."""

    gate: GateSettings = GateSettings.model_construct()


def read_config[Model: Strict](model: type[Model], path: Path, encoding: str | None = None) -> Model:
    """Read the YAML or JSON file at `path` as `model`."""
    return validate_config(model, parse_document(read_text(path, encoding), format_path(path)), path)


def validate_config[Model: Strict](model: type[Model], raw_value: Any, path: Path, parent_keys: KeyPath = ()) -> Model:
    """Validate `raw_value`, which is at `parent_keys` in the file `path`, as `model`."""
    if raw_value is None:
        raise InputError(f"{format_path(path)} is empty. `promptreg init DIR --template judged` writes an example.")
    try:
        return model.model_validate(raw_value)
    except ValidationError as error:
        first_error = error.errors()[0]
        unknown_keys = (
            [key for key in first_error["input"] if f'key "{key}"' in first_error["msg"]]
            if isinstance(first_error["input"], dict)
            else []
        )
        raise to_input_error(
            error, lambda keys: _format_yaml_location(path, (*parent_keys, *keys), *unknown_keys[:1])
        ) from None


def _format_yaml_location(path: Path, keys: KeyPath, inner_key: str | None = None) -> str:
    """Return a location such as `suite.yaml, line 12, gate.max_drop`, with the line of the deepest existing key."""
    node, line = None, 1
    # `yaml.compose` is stricter than `parse_document`, and the line number is optional.
    with suppress(yaml.YAMLError):
        node = yaml.compose(read_text(path).replace("\t", " "), Loader=yaml.SafeLoader)
    for key in (*keys, inner_key):
        if isinstance(node, yaml.MappingNode):
            children = {name.value: (name, value) for name, value in node.value if isinstance(name.value, str)}
        else:
            items = node.value if isinstance(node, yaml.SequenceNode) else []
            children = {str(index): (item, item) for index, item in enumerate(items)}
        if str(key) not in children:
            break
        key_node, node = children[str(key)]
        line = key_node.start_mark.line + 1
    return ", ".join(filter(None, (format_path(path), f"line {line}" if node else "", format_key_path(keys))))
