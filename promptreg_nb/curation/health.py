"""Finds a suite's weaknesses: thin categories, near duplicates, and unchecked, always failing or flaky cases."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from promptreg_nb.curation.similarity import group_near_duplicates, join_user_messages
from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import SIDES
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.sample import SCORE_RULE
from promptreg_nb.errors import InputError
from promptreg_nb.gate.rule_failures import get_failed_rules
from promptreg_nb.rules.rule_set import RuleSet
from promptreg_nb.storage.run_directories import get_outputs_root, list_run_directories
from promptreg_nb.storage.runs import load_run
from promptreg_nb.suite.prompt_template import get_case_variable
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.hashing import strip_version_label

_MIN_DEV_CASES = 5
_MAX_RECENT_RUNS = 10


@dataclass(frozen=True)
class CategoryCoverage:
    """The case counts of one category."""

    category: str
    dev: int
    holdout: int
    critical: int
    synthetic: int
    thin: bool


@dataclass(frozen=True)
class HealthFinding:
    case_ids: list[str]
    # The inputs of the dev cases, which are first in `case_ids`. Holdout text is hidden, to prevent tuning on it.
    inputs: list[str]
    source_location: str
    # From past runs: the number of distinct replies, the number that failed, and the most frequently failed rule.
    replies: int = 0
    failed: int = 0
    rule: str = ""


@dataclass(frozen=True)
class SuiteHealth:
    coverage: list[CategoryCoverage]
    runs_read: int
    near_duplicates: list[HealthFinding]
    holdout_like_dev: list[HealthFinding]
    nothing_to_check: list[HealthFinding]
    always_failing: list[HealthFinding]
    flaky: list[HealthFinding]


def compute_coverage(cases: Sequence[Case]) -> list[CategoryCoverage]:
    """Return each category's counts, smallest first. `thin` means under 5 dev cases, or under half the median."""
    by_category: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        by_category[case.category].append(case)
    dev_counts = {name: sum(case.split == "dev" for case in members) for name, members in by_category.items()}
    min_dev_count = max(_MIN_DEV_CASES, statistics.median(dev_counts.values()) / 2)
    rows = [
        CategoryCoverage(
            name,
            dev_counts[name],
            len(members) - dev_counts[name],
            sum(case.critical for case in members),
            sum(case.synthetic for case in members),
            dev_counts[name] < min_dev_count,
        )
        for name, members in by_category.items()
    ]
    return sorted(rows, key=lambda row: row.dev)


def compute_suite_health(suite: Suite, rules: RuleSet) -> SuiteHealth:
    """Return the findings for `suite`, from its cases and its latest runs under `outputs`. No model is called."""
    dev_cases = [case for case in suite.all_cases if case.split == "dev"]
    duplicates, leaks = [], []
    for group in _group_similar_cases(suite):
        dev_members = [case for case in group if case.split == "dev"]
        if len(dev_members) > 1:
            duplicates.append(_build_finding(*dev_members))
        if 0 < len(dev_members) < len(group):
            leaks.append(_build_finding(dev_members[0], *(case for case in group if case.split == "holdout")))
    shared_rule_count = len(rules.list_rules(Case("", "")))
    unchecked = (
        []
        if suite.rubric
        else [_build_finding(case) for case in dev_cases if len(rules.list_rules(case)) == shared_rule_count]
    )
    reports = list(_load_recent_reports(get_outputs_root() / suite.name))
    failing, flaky = _find_failing_and_flaky(dev_cases, rules, reports)
    return SuiteHealth(compute_coverage(suite.all_cases), len(reports), duplicates, leaks, unchecked, failing, flaky)


def _build_finding(*cases: Case) -> HealthFinding:
    inputs = [case.input for case in cases if case.split == "dev"]
    return HealthFinding([case.case_id for case in cases], inputs, cases[0].source_location)


def _group_similar_cases(suite: Suite) -> Iterator[list[Case]]:
    for indexes in group_near_duplicates([join_user_messages(case) for case in suite.all_cases]):
        # Equal inputs with different variables or background text are not duplicates.
        by_environment: dict[tuple[str, str], list[Case]] = defaultdict(list)
        for case in (suite.all_cases[index] for index in indexes):
            values = repr([get_case_variable(case, name) for name in suite.new.variable_names])
            by_environment[values, case.context if isinstance(case.context, str) else ""].append(case)
        yield from by_environment.values()


def _load_recent_reports(directory: Path) -> Iterator[Report]:
    for path in list_run_directories(directory)[:_MAX_RECENT_RUNS]:
        with suppress(InputError):
            yield load_run(path).report


def _find_failing_and_flaky(
    cases: Sequence[Case], rules: RuleSet, reports: Sequence[Report]
) -> tuple[list[HealthFinding], list[HealthFinding]]:
    """Return the cases that no reply has passed, and those that a single variant has both passed and failed."""
    cases_by_id = {case.case_id: case for case in cases}
    failing, flaky = [], []
    for case_id, by_variant in _collect_failures(cases_by_id, rules, reports).items():
        variant_failures = [list(by_reply.values()) for by_reply in by_variant.values()]
        all_failures = [rule_ids for failures in variant_failures for rule_ids in failures]
        mixed_failures = [failures for failures in variant_failures if any(failures) and not all(failures)]
        if len(all_failures) > 1 and all(all_failures):
            failing.append(_build_failure_finding(cases_by_id[case_id], all_failures))
        elif mixed_failures:
            flaky.append(_build_failure_finding(cases_by_id[case_id], mixed_failures[0]))
    return failing, flaky


def _collect_failures(
    cases_by_id: Mapping[str, Case], rules: RuleSet, reports: Sequence[Report]
) -> dict[str, dict[object, dict[object, list[str]]]]:
    """Return the ids of the failed rules that still exist, by case id, variant and reply. `reports` is newest first."""
    failures: dict[str, dict[object, dict[object, list[str]]]] = defaultdict(lambda: defaultdict(dict))
    for report in reports:
        for result in report.cases:
            case = cases_by_id.get(result.case_id)
            if case is None or (case.input, case.context) != (result.input, result.context):
                continue
            current_ids = {SCORE_RULE, *(rule.id for rule in rules.list_rules(case))}
            for side, confirmation_samples in zip(SIDES, (result.confirm_old, result.confirm_new), strict=True):
                versions = report.versions[side]
                variant_key = (strip_version_label(versions.prompt_version), versions.generation_config_version)
                by_reply = failures[case.case_id][variant_key]
                for index, sample in enumerate([*result.get_samples(side), *confirmation_samples]):
                    if sample.state == "error":
                        continue
                    failed_ids = [rule_id for rule_id in get_failed_rules([sample]) if rule_id in current_ids]
                    # A cached reply appears in many runs. It counts once, with the grades of the newest run.
                    by_reply.setdefault((index, sample.text_hash), failed_ids)
    return failures


def _build_failure_finding(case: Case, failures: list[list[str]]) -> HealthFinding:
    """Return the finding for `case`. `failures` has the failed rule ids of each reply."""
    [(rule_id, _)] = Counter(rule_id for rule_ids in failures for rule_id in rule_ids).most_common(1)
    return replace(_build_finding(case), replies=len(failures), failed=sum(map(bool, failures)), rule=rule_id)
