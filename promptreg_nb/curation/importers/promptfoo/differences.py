"""The ways in which an imported check can decide differently from promptfoo's assertion. The import prints them."""

from enum import StrEnum


class Difference(StrEnum):
    COMPLETE = "An empty, filtered or cut-off reply always fails, and reasoning such as <think> is removed first."
    WHITESPACE = "Whitespace at the start and end of a message is not sent."
    NESTED_TEMPLATE = "Filters and tags inside a variable are rendered; in a JSON prompt promptfoo leaves them as text."
    BAN = (
        "not-contains and not-regex also fail on the text as a reader sees it (without Markdown, line wraps, "
        "full-width forms or invisible characters), and on tool calls."
    )
    CHARACTERS = (
        "In a regex, an emoji is one character and the dot matches a carriage return; in JavaScript it is two, "
        "and the dot does not."
    )
    PYTHON_REGEX = (
        r"A regex with (?i), \A, \Z or \p{...} is read as Python reads it. "
        "JavaScript rejects the first, and reads the others as letters."
    )
    EMBEDDED_JSON = "contains-json needs a valid JSON object; promptfoo also accepts YAML and unclosed braces."
    TOOL_CALL = "is-valid-openai-tools-call needs a call whose arguments are JSON, but does not check their schema."
    JUDGE = "Model-graded assertions became judged checks, which pass or fail by promptreg's own judge prompt."
    APPROXIMATION = (
        "similar, answer-relevance and is-refusal became questions for the judge; "
        "promptfoo decides them by embeddings or by a list of phrases."
    )
    MODEL_DEFAULTS = (
        "A model whose params have no temperature or token limit uses its own defaults; "
        "for many providers promptfoo sends 0 and 1,024."
    )
    MEASUREMENT = "latency and cost use promptreg's own timing and price list."

    @property
    def note(self) -> str:
        return f"Differs from promptfoo: {self}"
