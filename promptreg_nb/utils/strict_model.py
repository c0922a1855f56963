"""The base class of every model that validates user input."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.fields import FieldInfo

from promptreg_nb.errors import format_suggestion

_COMMON_PARAMS = ("temperature", "top_p", "max_tokens", "max_completion_tokens", "seed", "tools", "reasoning_effort")


def _accepts_null(field: FieldInfo) -> bool:
    return field.default is None or field.is_required()


class Strict(BaseModel):
    """Refuses an unknown key, and suggests the nearest."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, raw_value: Any) -> Any:
        fields = cls.model_fields
        if isinstance(raw_value, str | list):
            raise ValueError(
                f"expected keys with values, not {type(raw_value).__name__}. Known keys: {', '.join(fields)}."
            )
        if not isinstance(raw_value, dict):
            return raw_value
        for key in raw_value:
            if key not in fields:
                hint = format_suggestion(str(key), fields) or f" Known keys: {', '.join(fields)}."
                if "params" in fields and key in _COMMON_PARAMS:
                    hint = ' Put it under "params".'
                raise ValueError(f'unknown key "{key}".{hint}')
        # A key whose entries are all deleted or commented out reads as null.
        return {key: value for key, value in raw_value.items() if value is not None or _accepts_null(fields[key])}
