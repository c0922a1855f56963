"""`comment.md`: a run in at most 60 lines, for a pull request.

GitHub expands @mentions, #references, commit hashes and emoji even after a backslash, but never in code. So all text
from users and models is written as code.
"""

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from promptreg_nb.domain.comparison import SIDES, SideName
from promptreg_nb.domain.evidence import ReplyPair, explain_failures, select_worst_pairs
from promptreg_nb.domain.excerpts import quote_pair
from promptreg_nb.domain.headlines import list_footnotes, list_headlines
from promptreg_nb.domain.keywords import translate_category, translate_keyword
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.rule_summary import build_rule_formatter, build_rule_namer
from promptreg_nb.domain.run import NextStep
from promptreg_nb.reports.commands import format_accept_command, list_next_steps
from promptreg_nb.reports.formatting import (
    format_cost,
    format_old_to_new,
    format_outcome_counts,
    format_settings_diff,
    format_text_diff,
)
from promptreg_nb.reports.markdown import format_code_block, format_code_span, format_heading
from promptreg_nb.utils.i18n import join_texts, localize, translate, use_report_language
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.redaction import redact_secrets
from promptreg_nb.utils.text import format_single_line, pluralize, truncate_text

MAX_COMMENT_LINES = 60
# GitHub's limit is 65,536 characters. The remainder is for what a workflow appends.
MAX_COMMENT_BYTES = 50_000

_MAX_HEADLINES = 8
_MAX_WARNINGS = 2
_MAX_PAIRS = 3
_MAX_DIFF_LINES = 8
_MAX_SENTENCE_CHARS = 500
_MAX_QUOTED_CHARS = 300
_MAX_NAME_CHARS = 80
_MAX_COMMAND_CHARS = 1000

# A command that a reason quotes, or a word with the punctuation around it. Chinese characters also end a word.
_WORD_CHARACTER = r"[^\s“”\u3000-\u303f\u4e00-\u9fff\uff00-\uffef]"
_TOKEN = re.compile(
    rf"""`(?P<command>promptreg \w+)`(?P<end>[,.]?)(?!{_WORD_CHARACTER})"""
    rf"""|(?P<prefix>[("]*)(?P<word>{_WORD_CHARACTER}+?)(?P<suffix>[.,;:)"%]*)(?!{_WORD_CHARACTER})"""
)
_PLAIN_WORD = re.compile(r"[+-]?\d{1,3}(?:[,./]\d{1,4})*|(?!.*[0-9a-fA-F]{7})(?:[A-Za-z0-9']|[^\x00-\x7f])+")


@dataclass(frozen=True, slots=True)
class CiArtifact:
    """The GitHub Actions artifact whose root is the run's directory."""

    workflow_run_id: str
    name: str


@use_report_language
def render_comment(report: Report, directory: Path, artifact: CiArtifact | None = None) -> str:
    """Return `comment.md`. With `artifact`, the accept command first downloads the run's reports."""
    head = [*_render_verdict(report), "", format_heading(translate("What changed"), 3), *_render_changes(report)]
    tail = [*_render_next_steps(report, directory, artifact), "", _render_footer(directory, artifact)]
    diff = _render_prompt_diff(report)
    pairs: list[str] = []

    def fits(lines: list[str]) -> bool:
        return len(lines) <= MAX_COMMENT_LINES and sum(len(line.encode()) + 1 for line in lines) <= MAX_COMMENT_BYTES

    for index, pair in enumerate(select_worst_pairs(report, _MAX_PAIRS)):
        lines = [
            *([] if index else ["", format_heading(translate("Worst regressions"), 3)]),
            *_render_pair(pair, report),
        ]
        # The first pair takes precedence over the diff, which the pull request shows too.
        if fits([*head, *(diff if index else []), *pairs, *lines, *tail]):
            pairs += lines
    lines = [*head, *diff, *pairs, *tail]
    return "\n".join(lines if fits(lines) else [*head, *pairs, *tail]) + "\n"


def _format_code(text: str, limit: int = _MAX_NAME_CHARS) -> str:
    # Redacted before truncation, which could leave part of a key.
    return format_code_span(format_single_line(redact_secrets(text), limit))


def _format_sentence(text: str) -> str:
    """Return `text` as one line in which every token other than a plain word or number is inline code."""

    def format_token(match: re.Match[str]) -> str:
        if match["command"]:
            return match[0]
        is_list_marker = match.start() == 0 and match["word"].isdigit() and match["suffix"]
        if _PLAIN_WORD.fullmatch(match["word"]) and not is_list_marker:
            return match[0]
        return f"{match['prefix']}{format_code_span(match['word'])}{match['suffix']}"

    return _TOKEN.sub(format_token, format_single_line(redact_secrets(text), _MAX_SENTENCE_CHARS))


def _render_verdict(report: Report) -> Iterator[str]:
    yield format_heading(translate(t"{translate_keyword(report.gate.verdict.upper())}: {_format_code(report.suite)}"))
    headlines = list_headlines(report)
    yield from (f"- {_format_sentence(headline)}" for headline in headlines[:_MAX_HEADLINES])
    if not report.new_alone:
        metrics = [translate(t"Pass rate {format_old_to_new(report.summary.pass_rate)}")]
        if report.rubric:
            metrics.append(translate(t"mean score {format_old_to_new(report.summary.mean_score)}"))
        if report.accuracy:
            metrics.append(translate(t"accuracy {format_old_to_new(report.accuracy.overall.rate)}"))
        yield "- " + translate(t"{format_outcome_counts(report.summary)}. {join_texts(metrics, 'statements')}.")
    for warning in list_footnotes(report, report.warnings[:_MAX_WARNINGS]):
        yield f"- **{translate('Warning:')}** {_format_sentence(warning)}"
    if omitted_count := len(headlines[_MAX_HEADLINES:]) + len(report.warnings[_MAX_WARNINGS:]):
        yield "- " + translate(t"{omitted_count:,} more in the full report.")


def _render_changes(report: Report) -> Iterator[str]:
    def format_values(old: str, new: str) -> str:
        if report.new_alone:
            return _format_code(new)
        return (
            translate(t"{_format_code(new)}, unchanged") if old == new else f"{_format_code(old)} → {_format_code(new)}"
        )

    old, new = report.sides.old, report.sides.new
    sources = (f"{localize(report.sides[side].source)} ({report.versions[side].prompt_version})" for side in SIDES)
    note = translate(t": {_format_code(new.note, _MAX_QUOTED_CHARS)}") if new.note else ""
    yield "- " + translate(t"{translate('Prompt' if new.generator else 'Source')}: {format_values(*sources) + note}")
    models = [_get_model_name(report, side) for side in SIDES]
    if any(models):
        diff_lines = format_settings_diff(old.generator, new.generator).splitlines()
        settings = [line for line in diff_lines if line[0] in "+-" and not line[1:].startswith("model:")]
        suffix = translate(t"; settings: {_format_code(', '.join(settings), _MAX_QUOTED_CHARS)}") if settings else ""
        yield "- " + translate(t"Model: {format_values(*(model or translate('unknown') for model in models))}{suffix}")
    yield "- " + translate(t"Cost: {_describe_cost(report)}")


def _get_model_name(report: Report, side: SideName) -> str:
    """Return the configured model of `side`, followed by the reported models if those differ from it."""
    generator = report.sides[side].generator
    configured = generator.model_name if generator else None
    models = {sample.model for case in report.cases for sample in case.get_samples(side) if sample.model}
    reported = ", ".join(sorted(models))
    return f"{configured} ({reported})" if configured and reported not in ("", configured) else configured or reported


def _describe_cost(report: Report) -> str:
    """Describe the cost of 1,000 replies on each side, or their output tokens if a price is unknown."""
    reply_counts = [
        sum(sample.reply is not None for case in report.cases for sample in case.get_samples(side)) for side in SIDES
    ]
    usages = [report.sides[side].spend for side in SIDES]

    def format_change(totals: list[float | None], format_mean: Callable[[float], str]) -> str | None:
        means = [
            total / count for total, count in zip(totals, reply_counts, strict=True) if total is not None and count
        ]
        if len(means) < len(SIDES):
            return None
        old, new = means
        if report.new_alone:
            return format_mean(new)
        return f"{format_mean(old)} → {format_mean(new)}" + (f" ({new / old - 1:+z.0%})" if old else "")

    # Inline code, since GitHub typesets the text between two dollar signs as maths.
    cost = format_change([usage.cost for usage in usages], lambda mean: f"`{format_cost(1000 * mean)}`")
    tokens = format_change([usage.output_tokens for usage in usages], "{:,.0f}".format)
    text = translate(t"{cost} for 1,000 replies") if cost else translate("unknown")
    text += translate(t"; mean output tokens {tokens}") if tokens else ""
    roles = report.usage.by_role.values()
    costs = [usage.cost for usage in roles if usage.cost is not None]
    paid = translate(t" for `{format_cost(sum(costs))}`") if len(costs) == len(roles) else ""
    return translate(t"{text}. This run made {pluralize(sum(usage.calls for usage in roles), 'call')}{paid}.")


def _render_prompt_diff(report: Report) -> list[str]:
    diff = format_text_diff(report.sides.old.prompt, report.sides.new.prompt)
    changed = [line for line in redact_secrets(diff).splitlines() if line[0] in "+-" and line[1:].strip()]
    lines = [truncate_text(line, _MAX_QUOTED_CHARS) for line in changed]
    if len(lines) > _MAX_DIFF_LINES:
        lines[_MAX_DIFF_LINES - 1 :] = [translate(t"… {len(lines) - _MAX_DIFF_LINES + 1:,} more changed lines")]
    return format_code_block("\n".join(lines), "diff").split("\n") if lines else []


def _render_pair(pair: ReplyPair, report: Report) -> Iterator[str]:
    case = pair.case
    title = translate(t"{_format_code(case.case_id)} in {_format_code(translate_category(case.category))}", "case")
    if case.critical:
        title = translate(t"{title}, critical")
    if pair.changes:
        change, other_count = pair.changes[0], len(pair.changes) - 1
        cause = translate(
            t"{_format_code(build_rule_formatter(report)(change.rule))} ({translate_keyword(change.status)})"
        )
        if other_count:
            cause = translate(t"{cause}, and {pluralize(other_count, 'other rule')}")
    else:
        cause = _format_code(explain_failures(pair.new, build_rule_namer(report), case.why), _MAX_QUOTED_CHARS)
    yield "- " + translate(t"{title}: {cause}")
    for label, text in quote_pair(pair).items():
        quotation = _format_code(text, _MAX_QUOTED_CHARS) if text.strip() else translate("(empty)")
        yield "  - " + translate(t"{label}: {quotation}")


def _render_next_steps(report: Report, directory: Path, artifact: CiArtifact | None) -> Iterator[str]:
    local_directory = Path("outputs", report.suite, report.run_id) if artifact else directory
    steps = list_next_steps(report, local_directory)
    accept_command = format_accept_command(report, local_directory) if artifact else None
    yield from ["", format_heading(translate("What to do next"), 3)] if steps else []
    for step in steps:
        if artifact and step.code == accept_command:
            yield from _render_step(_prepend_download(step, artifact, local_directory))
        else:
            yield from _render_step(step)


def _prepend_download(step: NextStep, artifact: CiArtifact, directory: Path) -> NextStep:
    argv = ["gh", "run", "download", artifact.workflow_run_id, "--name", artifact.name, "--dir", directory.as_posix()]
    return replace(step, code=f"{shlex.join(argv)} && {step.code}")


def _render_step(step: NextStep) -> list[str]:
    description = _format_sentence(step.description)
    # A truncated command would do something else, so it is omitted.
    if len(step.code) > _MAX_COMMAND_CHARS or not step.code.isprintable():
        return [translate(t"{description}: see the full report."), ""]
    return [translate(t"{description}:"), *format_code_block(step.code, step.language).split("\n")]


def _render_footer(directory: Path, artifact: CiArtifact | None) -> str:
    if artifact:
        return translate(t"Full report: `report.md` in the artifact {_format_code(artifact.name)}.")
    return translate(t"Full report: {_format_code(format_path(directory / 'report.md'), _MAX_QUOTED_CHARS)}")
