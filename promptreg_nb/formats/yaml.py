"""Reading and writing YAML as JSON values.

Values are built from the parser's events, so that a limit stops parsing before the memory is allocated, and so that
YAML 1.1 never converts `no`, `007`, `12:30` or a date to another type.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from promptreg_nb.errors import InputError
from promptreg_nb.formats.limits import MAX_ALIAS_CHARS, MAX_ALIAS_VALUES, MAX_NESTING
from promptreg_nb.formats.scalars import TypedNumber, parse_decimal
from promptreg_nb.formats.strictness import is_strict
from promptreg_nb.formats.yaml_lint import KeyPath, YamlLinter

YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_KEYWORD_VALUES = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_DECIMAL = re.compile(r"-?(?:(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")
_QUOTING_FIX = "Put text that contains `: `, or begins with one of `{ [ * & ! @ %`, in 'single quotes'."


class AmbiguousYamlError(InputError):
    """Valid YAML that is probably a mistake. `reason` is the message without the source location."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


def parse_yaml(text: str, source_name: str) -> Any:
    """Parse `text`, which must contain at most one YAML document. Return None if it is empty."""
    events = yaml.parse(text, Loader=YAML_LOADER)
    builder = _ValueBuilder(events, source_name, text)
    try:
        documents = [
            builder.build_value(next(events)) for event in events if isinstance(event, yaml.DocumentStartEvent)
        ]
    except yaml.MarkedYAMLError as error:
        raise InputError(_format_syntax_error(text, source_name, error)) from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source_name}: contains the control character U+{error.character:04X}. Remove it.") from None
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise InputError(
            f"{source_name}: expected 1 YAML document, found {len(documents)}. Remove the `---` between them."
        )
    return documents[0] if documents else None


def parse_yaml_scalar(text: str) -> Any:
    """Return the value of the unquoted scalar `text`: None, a bool, a number or the string itself."""
    if text in _KEYWORD_VALUES:
        return _KEYWORD_VALUES[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return parse_decimal(text) if _DECIMAL.fullmatch(text) else text


def _format_syntax_error(text: str, source_name: str, error: yaml.MarkedYAMLError) -> str:
    line_index = error.problem_mark.line if error.problem_mark else 0
    line = "".join(text.split("\n")[line_index : line_index + 1])
    if "\t" in line[: len(line) - len(line.lstrip())]:
        fix = "Indent with spaces, not tabs."
    elif re.search(":[\xa0\u3000]", "".join(text.split("\n")[max(line_index - 1, 0) : line_index + 1])):
        fix = "A colon on this line or the one above has a no-break or wide space after it. Type a plain space."
    elif "nesting" in (error.problem or ""):
        fix = f"It is nested more than {MAX_NESTING} deep. Flatten it."
    elif "escape" in (error.problem or ""):
        fix = "Put text with backslashes in 'single quotes'."
    elif re.match(r"[\s-]*\w+：", line):
        fix = "Write a plain colon and a space after the key, not `：`."
    else:
        fix = f"Check the indentation. {_QUOTING_FIX}"
    return f"{source_name}, line {line_index + 1}: is not valid YAML: {error.problem}. {fix}"


class _ValueBuilder:
    """Builds JSON values from a stream of parser events."""

    def __init__(self, events: Iterator[yaml.Event], source_name: str, text: str) -> None:
        self._events = events
        self._linter = YamlLinter(text) if is_strict() else None
        self._keys: KeyPath = []
        self._source_name = source_name
        self._anchors: dict[str, Any] = {}
        self._alias_value_count = 0
        self._alias_char_count = 0

    def build_value(self, event: Any, depth: int = 0) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._build_error(event, f"*{event.anchor} names no anchor above it. {_QUOTING_FIX}")
            return self._copy_alias_value(self._anchors[event.anchor], event, depth)
        if event.tag and not re.fullmatch(r"tag:yaml\.org,2002:(str|int|float|bool|null|seq|map)", event.tag):
            raise self._build_error(event, f"the tag {event.tag} is not supported. {_QUOTING_FIX}")
        if isinstance(event, yaml.ScalarEvent):
            is_text = event.tag.endswith(":str") if event.tag else bool(event.style)
            value = event.value if is_text else parse_yaml_scalar(event.value)
            if self._linter and not event.style and (isinstance(value, str) or not event.value):
                self._refuse_if_ambiguous(event, self._linter.find_truncating_comment(event, self._keys, depth))
                self._refuse_if_ambiguous(event, self._linter.find_folded_list(event, self._keys))
        else:
            self._validate_depth(event, depth)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            value = self._build_list(depth + 1) if is_list else self._build_mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _iter_children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _build_list(self, depth: int) -> list[Any]:
        items, previous = [], None
        for event in self._iter_children():
            if self._linter and previous:
                self._refuse_if_ambiguous(event, self._linter.find_split_number(previous, event, self._keys))
            items.append(self.build_value(event, depth))
            previous = event
        return items

    def _build_mapping(self, depth: int) -> dict[str, Any]:
        explicit: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key in self._iter_children():
            if not isinstance(key, yaml.ScalarEvent):
                raise self._build_error(key, f"a key must be text. {_QUOTING_FIX}")
            self._keys.append((key.value, depth))
            value = self.build_value(next(self._events), depth)
            self._keys.pop()
            if key.value == "<<" and not key.style:
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, dict):
                        raise self._build_error(key, "`<<` takes the alias of a mapping, such as *defaults.")
                    merged = base | merged
            elif key.value in explicit:
                raise self._build_error(key, f'the key "{key.value}" is duplicated. Remove one.')
            else:
                explicit[key.value] = value
        return merged | explicit

    def _copy_alias_value(self, value: Any, alias: yaml.Event, depth: int) -> Any:
        """Return a deep copy of `value`, and count its size against the alias limits."""
        self._alias_value_count += 1
        self._alias_char_count += len(value) if isinstance(value, str) else 0
        if self._alias_value_count > MAX_ALIAS_VALUES or self._alias_char_count > MAX_ALIAS_CHARS:
            limit = f"{MAX_ALIAS_VALUES:,} values or {MAX_ALIAS_CHARS >> 20} MB"
            raise self._build_error(alias, f"aliases repeat more than the limit of {limit}. Use fewer.")
        if isinstance(value, list):
            self._validate_depth(alias, depth)
            return [self._copy_alias_value(item, alias, depth + 1) for item in value]
        if isinstance(value, dict):
            self._validate_depth(alias, depth)
            self._alias_char_count += sum(map(len, value))
            return {key: self._copy_alias_value(item, alias, depth + 1) for key, item in value.items()}
        return value

    def _refuse_if_ambiguous(self, event: yaml.Event, reason: str | None) -> None:
        if reason:
            raise AmbiguousYamlError(str(self._build_error(event, reason)), reason)

    def _validate_depth(self, event: yaml.Event, depth: int) -> None:
        if depth >= MAX_NESTING:
            raise self._build_error(event, f"is nested more than {MAX_NESTING} deep. Flatten it.")

    def _build_error(self, event: yaml.Event, message: str) -> InputError:
        return InputError(
            f"{self._source_name}, line {event.start_mark.line + 1 if event.start_mark else 1}: {message}"
        )


def format_yaml(value: Any) -> str:
    """Serialize `value` as YAML that `parse_yaml` reads back unchanged."""
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=1 << 30)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style: str | None
        if re.search("[\x85\u2028\u2029]", text):
            # YAML reads these as line breaks unless they are escaped.
            style = '"'
        else:
            style = "|" if "\n" in text else None if parse_yaml_scalar(text) == text else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(TypedNumber, lambda dumper, number: dumper.represent_float(float(number)))
