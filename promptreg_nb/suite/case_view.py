"""The case object that apps and Python checks receive."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.errors import format_suggestion
from promptreg_nb.suite.cases.conversation_parser import serialize_conversation

_DICT_METHODS = frozenset(name for name in vars(dict) if not name.startswith("_"))


class CaseView(dict[str, Any]):
    """A private copy of a case for user code, whose fields and variables are both keys and attributes.

    A variable with the name of a field, such as `messages`, is only in `vars`.
    """

    def __init__(self, case: Case) -> None:
        fields = {field.name: getattr(case, field.name) for field in dataclasses.fields(case)}
        del fields["source_location"], fields["checks"], fields["expected"]
        del fields["turns"], fields["tool_results"], fields["simulated_user"], fields["environment"], fields["history"]
        fields |= serialize_conversation(case)
        if case.expected and "expected" not in case.vars:
            fields["expected"] = case.vars.get(case.expected.column, case.expected.value)
        fields = {name: list(value) if isinstance(value, tuple) else value for name, value in fields.items()}
        context = fields["context"] or []
        context_messages = [{"role": "system", "content": context}] if isinstance(context, str) else context
        messages = [
            *context_messages,
            *(case.history or ([{"role": "user", "content": case.input}] if case.input else [])),
        ]
        super().__init__(copy.deepcopy({**case.vars, **fields, "id": case.case_id, "messages": messages}))

    def __getattribute__(self, name: str) -> Any:
        attribute = super().__getattribute__(name)
        return _make_callable(self[name], attribute) if name in _DICT_METHODS and name in self else attribute

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(f'the case has no field or variable "{name}".{format_suggestion(name, self)}')

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return _restore_view, (dict(dict.items(self)),)  # type: ignore[return-value]


def _restore_view(entries: dict[str, Any]) -> CaseView:
    view = CaseView.__new__(CaseView)
    dict.update(view, entries)
    return view


def _make_callable(value: Any, method: Callable[..., Any]) -> Any:
    """Return a variable named like a dict method, such as `items`, as a value that also forwards calls to `method`.

    `case.items` is then the variable, while `json.dumps(case)`, which calls `case.items()`, still works.
    """
    if value is None or isinstance(value, bool):
        # These types can't be subclassed.
        return value
    members = {"__call__": staticmethod(method), "__reduce_ex__": lambda *_: (type(value), (value,))}
    return type(type(value).__name__, (type(value),), members)(value)
