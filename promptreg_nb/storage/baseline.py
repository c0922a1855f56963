"""`baseline.json`: the accepted version of a suite, with its replies."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from promptreg_nb.domain.message import Message
from promptreg_nb.domain.prompt_format import PromptFormat
from promptreg_nb.domain.report import SideUsage, Versions
from promptreg_nb.domain.sample import Sample
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.domain.suite_definition import SuiteDefinition
from promptreg_nb.formats.text import read_text
from promptreg_nb.storage.versioning import parse_versioned_json
from promptreg_nb.utils.files import write_atomically
from promptreg_nb.utils.paths import format_path

# Format 2 adds `definition`.
BASELINE_FORMAT = 2


@dataclass(frozen=True, kw_only=True)
class ReplyProducer:
    """The prompt and model that produced a reply. `prompt` is a list of lines, so that an edit diffs by line."""

    prompt: list[str] | None
    generator: ModelSettings | None
    prompt_format: PromptFormat | None = None


@dataclass(frozen=True, kw_only=True)
class BaselineCase:
    # The request hash, which detects later edits to the case. Empty if the case has never run, and has no samples.
    asked: str
    # A key of `Baseline.earlier`, if a partial run did not update this case.
    made_by: str | None = None
    # In a bare case file, the text that was under test.
    input: str | None = None
    context: str | tuple[Message, ...] | None = None
    turns: tuple[str, ...] = ()
    samples: list[Sample]


@dataclass(frozen=True, kw_only=True)
class Baseline:
    format: int
    suite: str
    saved: str
    label: str | None
    note: str | None
    made_by: ReplyProducer
    versions: Versions
    # The metrics cover the cases of the run that saved the baseline, since only those were graded under `versions`.
    cases_measured: int
    pass_rate: float | None
    mean_score: float | None
    failures: list[str]
    spend: SideUsage
    earlier: dict[str, ReplyProducer] = field(default_factory=dict)
    cases: dict[str, BaselineCase]
    # None in format 1.
    definition: SuiteDefinition | None = None


@cache
def _get_baseline_codec() -> TypeAdapter[Baseline]:
    return TypeAdapter(Baseline)


def write_baseline(baseline: Baseline, path: Path) -> None:
    write_atomically(path, _get_baseline_codec().dump_json(baseline, indent=1, exclude_defaults=True) + b"\n")


def read_baseline(path: Path) -> Baseline | None:
    """Return the baseline in `path`, or None if the file does not exist."""
    if not path.exists():
        return None
    return parse_versioned_json(
        read_text(path),
        _get_baseline_codec(),
        location=format_path(path),
        max_format=BASELINE_FORMAT,
        fix="After a merge conflict, restore either version with git; or delete it and use --save-baseline.",
    )
