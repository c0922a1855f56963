"""`junit.xml`: a test for the verdict, and one for each case. Only what fails the gate is a failure."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from promptreg_nb.domain.comparison import CaseResult, Change, GateResult
from promptreg_nb.domain.evidence import ReplyPair, describe_failures, select_representative_samples
from promptreg_nb.domain.excerpts import quote_pair
from promptreg_nb.domain.report import Report
from promptreg_nb.gate.rule_failures import is_critical_failure
from promptreg_nb.reports.regressions import MAX_QUOTED_CHARS, group_regressions_by_case
from promptreg_nb.utils.text import escape_control_characters, truncate_text


def render_junit_report(report: Report) -> bytes:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=escape_control_characters(report.suite), timestamp=report.created[:19])
    verdict = SubElement(suite, "testcase", classname=escape_control_characters(report.suite), name="verdict")
    if report.gate.verdict != "pass":
        kind = "failure" if report.gate.verdict == "fail" else "error"
        _add_result_element(verdict, kind, report.gate.reasons[0], report.gate.reasons)
    changes = group_regressions_by_case(report)
    for result in report.cases:
        test = SubElement(
            suite,
            "testcase",
            classname=escape_control_characters(f"{report.suite}.{result.category}"),
            name=escape_control_characters(result.case_id),
            time=f"{sum(sample.latency_s or 0 for sample in result.new):.3f}",
        )
        _add_case_result(test, result, changes.get(result.case_id, []), report.gate)
    counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()}
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))


def _add_case_result(test: Element, result: CaseResult, changes: Sequence[Change], gate: GateResult) -> None:
    failed_on = {"veto" if kind == "any_veto" else kind for kind in gate.failed_on}
    samples = result.new + result.confirm_new
    unaccepted = [change for change in changes if change.accepted is None]
    vetoes = {veto.id for sample in samples for veto in sample.vetoes}
    failures = [
        f"{change.rule}: {change.status}, {change.detail}"
        for change in unaccepted
        if ("veto" in failed_on and change.rule in vetoes) or ("regression" in failed_on and change.status != "flaky")
    ]
    if is_critical_failure(result, gate):
        failures.append("a critical case fails")
    if failures:
        old, new = select_representative_samples(result, unaccepted)
        texts = quote_pair(ReplyPair(result, list(unaccepted), old, new))
        quoted = [f"\n{name}:\n{truncate_text(text, MAX_QUOTED_CHARS)}" for name, text in texts.items()]
        _add_result_element(
            test, "failure", "; ".join(failures), [*(f"New {failure}" for failure in describe_failures(new)), *quoted]
        )
    elif result.outcome == "error":
        _add_result_element(test, "error", result.why, [])
    elif any(sample.state != "passed" for sample in result.new):
        # New fails the case but not the gate: old fails it too, or the regression is flaky or accepted.
        _add_result_element(test, "skipped", f"new does not pass, which does not fail the gate: {result.why}", [])


def _add_result_element(test: Element, kind: str, message: str, lines: Sequence[str]) -> None:
    SubElement(test, kind, message=escape_control_characters(message)).text = escape_control_characters(
        "\n".join(lines)
    )
