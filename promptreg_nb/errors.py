"""Errors that the user can fix. Only their message is displayed."""

from collections.abc import Iterable
lazy import difflib


class PromptregError(Exception):
    """An error whose message names the location, the value and the fix."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows these lines in place of a traceback.
        return [f"{type(self).__name__}: {self}"]


class InputError(PromptregError):
    """A file or an option is invalid."""


class EndpointError(PromptregError):
    """No call to this endpoint can succeed: a wrong key, an unknown model, a refused parameter, a spent quota."""


class ModelUnavailableError(EndpointError):
    """The endpoint does not serve `model`: its name is wrong, or it was retired."""

    def __init__(self, message: str, model: str | None = None) -> None:
        super().__init__(message)
        self.model = model


class LossError(Exception):
    """A part of the imported file can't be converted. `CaseCollector.catch_loss` records it as a `Loss`."""

    def __init__(self, kind: str, detail: str = "") -> None:
        super().__init__(kind, detail)
        self.kind = kind
        self.detail = detail


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the closest of `choices` to `word`, or an empty string if none is close."""
    matches = difflib.get_close_matches(word, list(choices), n=1)
    return f' Did you mean "{matches[0]}"?' if matches else ""
