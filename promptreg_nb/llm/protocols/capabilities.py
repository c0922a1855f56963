"""Detection of the response options that a model supports: JSON Schema, JSON object or plain text, and logprobs."""

from dataclasses import replace

from promptreg_nb.llm.protocols.base import ResponseFormat, ResponseOptions
from promptreg_nb.llm.protocols.errors import ErrorKind
from promptreg_nb.utils.i18n import translate_lazy

_FORMAT_NAMES = {
    ResponseFormat.OBJECT: translate_lazy("a JSON object"),
    ResponseFormat.TEXT: translate_lazy("plain text"),
}


class ModelCapabilities:
    """Each call downgrades its options independently. Other calls adopt a downgrade only once it has succeeded."""

    def __init__(self, *, supports_logprobs: bool = True) -> None:
        self.options = ResponseOptions(logprobs=supports_logprobs)
        # Whether a request with `options.format` has produced a valid response.
        self.is_verified = False

    def downgrade_after_rejection(self, sent_options: ResponseOptions, kind: ErrorKind) -> ResponseOptions | None:
        """Return the options for the next attempt, or None if `sent_options` did not cause the error."""
        may_be_cause = kind is ErrorKind.REJECTED and not (
            self.is_verified and sent_options.format >= self.options.format
        )
        if sent_options.format is not ResponseFormat.TEXT and (kind is ErrorKind.FORMAT_UNSUPPORTED or may_be_cause):
            return replace(sent_options, format=ResponseFormat(sent_options.format + 1))
        if sent_options.logprobs and kind is ErrorKind.LOGPROBS_UNSUPPORTED:
            return replace(sent_options, logprobs=False)
        if sent_options.logprobs and may_be_cause:
            return ResponseOptions(self.options.format, logprobs=False)
        return None

    def downgrade_after_invalid(self, sent_options: ResponseOptions, invalid_count: int) -> ResponseOptions:
        """Return the options for the attempt after `invalid_count` invalid responses.

        One may be chance. Two, with no valid response so far, suggest that the server ignores the format.
        """
        if self.is_verified or invalid_count < 2:
            return replace(sent_options, format=max(sent_options.format, self.options.format))
        return replace(sent_options, format=ResponseFormat(min(sent_options.format + 1, ResponseFormat.TEXT)))

    def record_success(
        self, sent_options: ResponseOptions, requested_options: ResponseOptions, model: str | None, has_logprobs: bool
    ) -> list[str]:
        """Record a valid response to `sent_options`, and return a note for each requested option that was dropped."""
        notes = []
        if requested_options.format is ResponseFormat.SCHEMA:
            if not self.is_verified or sent_options.format < self.options.format:
                self.options, self.is_verified = replace(self.options, format=sent_options.format), True
            if sent_options.format is not ResponseFormat.SCHEMA:
                notes.append(
                    translate_lazy(
                        t'"{model}" refused or ignored the JSON Schema, so it was asked for '
                        t"{_FORMAT_NAMES[sent_options.format]}. Its answers were validated all the same."
                    )
                )
        if requested_options.logprobs and not sent_options.logprobs:
            self.options = replace(self.options, logprobs=False)
        # A server may accept the parameter and ignore it, as Ollama's Responses API does.
        if requested_options.logprobs and not (sent_options.logprobs and has_logprobs):
            notes.append(
                translate_lazy(t'"{model}" gives no logprobs, so its answers are not weighted by probability.')
            )
        return notes
