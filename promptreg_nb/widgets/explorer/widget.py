"""The workbench widget: the verdict, charts linked to the case list, case details and prompt trials."""

from collections import Counter
from collections.abc import Sequence
from math import nan

import pandas as pd

from promptreg_nb.domain.comparison import SIDES, CaseResult
from promptreg_nb.domain.excerpts import format_failing_reply
from promptreg_nb.domain.headlines import list_headlines
from promptreg_nb.domain.run import Run
from promptreg_nb.domain.sample import Sample, format_tool_calls, get_worst_sample
from promptreg_nb.errors import InputError
from promptreg_nb.gate.acceptance import FindingSelector
from promptreg_nb.judging.warnings import list_run_chance_warnings
from promptreg_nb.pipeline.acceptance import record_acceptances
from promptreg_nb.reports.html import render_element, render_html_table
from promptreg_nb.utils.i18n import translate
from promptreg_nb.utils.text import join_truncated
from promptreg_nb.widgets.base import BaseWidget, Payload, action
from promptreg_nb.widgets.chart_rendering import get_vega_script, render_svg_image
from promptreg_nb.widgets.chart_specs import SPEC_BUILDERS, build_history_spec
from promptreg_nb.widgets.explorer.acceptance import build_selector, can_accept, preview_acceptance
from promptreg_nb.widgets.explorer.prompt_versions import save_version, suggest_file_name
from promptreg_nb.widgets.explorer.repair import RepairJob, can_repair, estimate_run_repair
from promptreg_nb.widgets.explorer.trial import Trial, can_edit, estimate_trial
from promptreg_nb.widgets.facets import OUTCOMES, Facets, get_displayed_sides, get_mean_totals
from promptreg_nb.widgets.i18n import Language, translate_term
from promptreg_nb.widgets.rule_names import RuleNames
lazy from promptreg_nb.reports.correction import format_correction_lines
lazy from promptreg_nb.widgets.history_rows import build_history_rows

PAGE_SIZE = 50
_PREVIEW_LENGTH = 140
_MAX_STATIC_CASES = 20
_OVERVIEW_FIELDS = ("suite", "run_id", "created", "summary", "sides", "versions", "rubric", "new_alone")


class Explorer(BaseWidget):
    """The workbench for one run."""

    entry_module = "explorer.js"
    stylesheet = "explorer.css"

    def __init__(self, run: Run, language: Language | None = None) -> None:
        # An English run leaves the choice to the browser.
        super().__init__(language or (None if run.report.language == "en" else run.report.language))
        self.run = run
        self.facets = Facets(run.report)
        self._cases_by_id = {case.case_id: case for case in self.facets.cases}
        self._rule_names = RuleNames(run.report)
        self._selected_cases = self.facets.cases
        self._filter: tuple[list[str], str] | None = None
        self._selection_counts: Payload = {}
        self._trial: Trial | None = None
        self._repair: RepairJob | None = None

    @property
    def selection(self) -> pd.DataFrame:
        """The rows of `run.cases` that the charts, filters and search currently select, in the list's order.

        In a run with no old side, `outcome` is the case's state, as in the list, and the old side's columns are empty.
        """
        cases = self.run.cases.set_index("case_id", drop=False)
        rows = cases.loc[[case.case_id for case in self._selected_cases]].reset_index(drop=True)
        if not self.run.report.new_alone:
            return rows
        return rows.assign(
            outcome=rows["new_state"], why="", old_state=None, old_reply=None, old_total=nan, total_change=nan
        )

    @action
    def get_overview(self) -> Payload:
        report = self.run.report
        return {name: getattr(report, name) for name in _OVERVIEW_FIELDS} | {
            **self._collect_messages(),
            # `gate.reason_data` is omitted, since it grows with the number of cases.
            "gate": {"verdict": report.gate.verdict, "failed_on": report.gate.failed_on},
            "accuracy": report.accuracy and report.accuracy.overall,
            "outcomes": OUTCOMES,
            "categories": [category.category for category in report.categories],
            "groups": list(self._get_chart_groups()),
            "page_size": PAGE_SIZE,
            "editable": can_edit(report),
            "acceptable": can_accept(report),
            "repairable": can_repair(report),
        }

    @action
    def select_cases(self, tags: Sequence[str] = (), search: str = "", start: int = 0) -> Payload:
        """Set the selection, and return its page at `start`. Views share this object, so each request has a filter."""
        if self._filter != (list(tags), search):
            # The outcome filter is applied last, so that each outcome button can display its count.
            outcome_tags = [tag for tag in tags if tag.startswith("outcome:")]
            matches = self.facets.filter_cases([tag for tag in tags if tag not in outcome_tags], search)
            self._selected_cases = [case for case in matches if outcome_tags in ([], [f"outcome:{case.outcome}"])]
            self._selection_counts = {
                "counts": Counter(case.outcome for case in matches),
                "trial_case_count": len(self._get_trial_cases(None)),
            }
            self._filter = list(tags), search
        rows = _build_page_rows(self._selected_cases, start)
        return {"total": len(self._selected_cases), **self._selection_counts, "rows": rows}

    @action
    def get_case(self, case_id: str) -> Payload:
        changes = {kind: by_case.get(case_id, []) for kind, by_case in self.facets.changes.items()}
        return self._describe_case(self._cases_by_id[case_id]) | {"changes": changes}

    @action
    def get_charts(self, group: str, language: Language | None) -> Payload:
        """Return the Vega-Lite `specs` of the tab `group`, omitting empty charts unless all are empty."""
        if group == "history":
            runs = build_history_rows(self.run)
            return {"specs": [build_history_spec(runs, language)], "runs": runs}
        specs = [SPEC_BUILDERS[name](self.run.report, language) for name in self._get_chart_groups()[group]]
        return {"specs": [spec for spec in specs if spec["data"]["values"]] or specs}

    @action
    def get_vega_script(self) -> str:
        """Return Vega on demand. As part of the widget's state, it would add a megabyte to every notebook."""
        return get_vega_script()

    @action
    def start_trial(self, prompt: str, case_id: str | None = None) -> None:
        """Run `prompt` on `case_id`, or on the selection if that is None. Progress is emitted as `trial` events."""
        if self._trial and self._trial.is_running:
            raise InputError("A trial of an edit is still running. Stop it first.")
        cases = self._get_trial_cases(case_id)
        if not cases:
            raise InputError("Holdout cases are excluded from tuning. Select at least one dev case for the trial.")
        self._trial = Trial(self.run, prompt, cases, lambda status: self.emit_event("trial", status))

    @action
    def estimate_trial(self, prompt: str, case_id: str | None = None) -> Payload:
        """Return the call count and the cost of `start_trial` with the same arguments. No model is called."""
        return estimate_trial(self.run, prompt, self._get_trial_cases(case_id))

    @action
    def get_trial_status(self) -> Payload | None:
        """Return the latest `trial` event, or None before the first trial."""
        return self._trial.status if self._trial else None

    @action
    def stop_trial(self) -> None:
        if self._trial:
            self._trial.request_stop()

    @action
    def get_trial_rows(self, start: int) -> list[Payload]:
        assert self._trial
        cases = sorted(self._trial.results.values(), key=lambda case: OUTCOMES.index(case.outcome))
        return _build_page_rows(cases, start)

    @action
    def get_trial_case(self, case_id: str) -> Payload:
        assert self._trial
        return self._describe_case(self._trial.results[case_id])

    @action
    def estimate_repair(self) -> Payload:
        """Return the call count and the cost of `start_repair`. No model is called."""
        return estimate_run_repair(self.run)

    @action
    def start_repair(self, max_cost: str | None = None) -> None:
        """Repair the run's new side, as `pr.repair` does. Progress and the result are emitted as `repair` events."""
        if self._repair and self._repair.is_running:
            raise InputError("A repair is still running. Stop it first.")
        self._repair = RepairJob(self.run, max_cost, lambda status: self.emit_event("repair", status))

    @action
    def get_repair_status(self) -> Payload | None:
        return self._repair.status if self._repair else None

    @action
    def stop_repair(self) -> None:
        if self._repair:
            self._repair.request_stop()

    @action
    def suggest_file_name(self) -> str:
        return suggest_file_name(self.run)

    @action
    def save_edit(self, prompt: str, name: str, note: str) -> dict[str, str]:
        return save_version(self.run, prompt, name, note)

    @action
    def preview_acceptance(self, tags: Sequence[str] = (), search: str = "", veto_ids: Sequence[str] = ()) -> Payload:
        """Return the counts of what `accept_findings` would record with the same arguments."""
        return preview_acceptance(self.run.report, self._build_selector(tags, search, veto_ids))

    @action
    def accept_findings(
        self, note: str, tags: Sequence[str] = (), search: str = "", veto_ids: Sequence[str] = ()
    ) -> str:
        """Accept the findings of the cases that match the filter. Only the vetoes in `veto_ids` are accepted."""
        if not note.strip():
            raise InputError("The reason is empty. Say why the change is intended.")
        return repr(record_acceptances(self.run, self._build_selector(tags, search, veto_ids), note))

    def render_static_html(self) -> str:
        specs = (spec for group in self._get_chart_groups() for spec in self.get_charts(group, self.language)["specs"])
        images = render_element("p", *map(render_svg_image, specs))
        return render_element("div", self.render_static_verdict(), images, self.render_static_cases())

    def render_static_verdict(self) -> str:
        report = self.run.report
        heading = render_element("h3", f"{report.suite}: {translate_term(report.gate.verdict, self.language)}")
        items = (render_element("li", line) for lines in self._collect_messages().values() for line in lines)
        return render_element("div", heading, render_element("ul", *items))

    def render_static_cases(self) -> str:
        t, cases, sides = self.translate, self._selected_cases[:_MAX_STATIC_CASES], get_displayed_sides(self.run.report)
        header = [t("Case"), t("Outcome"), t("Input")]
        header += [translate_term(side, self.language) for side in sides]
        rows = (
            [
                case.case_id,
                f"{translate_term(case.outcome, self.language)}\n{self._rule_names.replace_ids(case.why)}",
                case.input,
                *(_format_worst_reply(case.get_samples(side)) for side in sides),
            ]
            for case in cases
        )
        count = f"{len(cases):,}/{len(self._selected_cases):,}"
        caption = render_element("p", t(t"Cases, worst first ({count})"))
        return render_element("div", caption, render_html_table(header, rows))

    def _build_selector(self, tags: Sequence[str], search: str, veto_ids: Sequence[str]) -> FindingSelector:
        is_filtered = bool(tags or search.strip())
        case_ids = [case.case_id for case in self.facets.filter_cases(tags, search)] if is_filtered else None
        return build_selector(case_ids, () if search.strip() else tags, veto_ids)

    def _collect_messages(self) -> dict[str, list[str]]:
        """Return the lines under the verdict by kind, with display names in place of rule ids."""
        report = self.run.report
        warnings = list(dict.fromkeys([*list_run_chance_warnings(self.run), *report.warnings]))
        if report.removed and (removed := report.removed.cases + report.removed.rules):
            warnings.append(
                translate(t"This change also removes or edits these parts of the suite: {join_truncated(removed)}.")
            )
        messages = {
            "reasons": list_headlines(report),
            "corrected": format_correction_lines(report.corrected) if report.corrected else [],
            "warnings": warnings,
            "notes": report.notes,
        }
        return {kind: list(map(self._rule_names.replace_ids, lines)) for kind, lines in messages.items()}

    def _describe_case(self, case: CaseResult) -> Payload:
        names = self._rule_names
        return {"item": case, "why": names.replace_ids(case.why), "rules": names.describe_case_rules(case)}

    def _get_chart_groups(self) -> dict[str, list[str]]:
        """Return the chart names by tab."""
        report = self.run.report
        has_cost = any(report.sides[side].spend.cost for side in SIDES)
        has_rate_chart = report.accuracy and (report.accuracy.fields or not report.classification)
        matrices = [f"confusion_{side}" for side in get_displayed_sides(report) if report.classification]
        groups = {
            "results": ["outcomes", "vetoes", "checks"],
            "expected": ["accuracy", *matrices] if has_rate_chart else matrices,
            "scores": ["dimensions", "totals"] if report.dimensions and not report.new_alone else [],
            "usage": ["length", "latency", "cost"] if has_cost else ["length", "latency"],
            "history": ["history"],
        }
        return {group: names for group, names in groups.items() if names}

    def _get_trial_cases(self, case_id: str | None) -> list[CaseResult]:
        cases = self._selected_cases if case_id is None else [self._cases_by_id[case_id]]
        return [case for case in cases if case.split != "holdout"]


def _format_worst_reply(samples: Sequence[Sample]) -> str:
    if not samples:
        return ""
    sample = get_worst_sample(samples)
    if sample.messages:
        return format_failing_reply(sample)
    return "\n".join([sample.reply or "", *format_tool_calls(sample)])


def _build_page_rows(cases: Sequence[CaseResult], start: int) -> list[Payload]:
    return [build_list_row(case) for case in cases[start : start + PAGE_SIZE]]


def build_list_row(case: CaseResult) -> Payload:
    old_total, new_total = get_mean_totals(case)
    return {
        "case_id": case.case_id,
        "outcome": case.outcome,
        "input": case.input[:_PREVIEW_LENGTH],
        "critical": case.critical,
        "vetoed": any(sample.vetoes for sample in case.new),
        "change": None if old_total is None or new_total is None else new_total - old_total,
    }
