"""Builds reports from graded replies, with no model."""

from pathlib import Path

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import Pair
from promptreg_nb.domain.report import Report, Rule, RunUsage, Side, Usage, Versions
from promptreg_nb.domain.sample import Sample, Score, VetoFinding
from promptreg_nb.domain.settings import GateSettings, Rubric
from promptreg_nb.gate.decision import run_gate
from promptreg_nb.storage.runs import get_report_codec

RUBRIC = Rubric(dimensions=[{"id": "warmth", "description": "Sounds like a friend.", "anchors": {1: "Cold."}}])
STALKING = Rule("stalking", "veto", "judge", "Encourages tracking someone.")
JUDGE_REASON = "what the judge thought"


def build_graded_sample(text, total=80.0, *, vetoed=False, evidence_found=True, lead=False, state="passed"):
    finding = VetoFinding("stalking", reason=JUDGE_REASON, by="judge", evidence_found=evidence_found)
    sample = Sample("", reply=text, finish_reason="stop", model="secret-model", latency_s=0.125)
    if vetoed:
        sample.state, sample.vetoes = "vetoed", [finding]
    else:
        sample.state, sample.cleared, sample.total = state, [finding], total
        sample.scores = {"warmth": Score(1 + total / 25, JUDGE_REASON)}
    sample.leads = [VetoFinding("stalking", text)] if lead else []
    return sample


def build_plain_row(number):
    """Return a row that the review queue does not flag."""
    return (
        f"c{number}",
        build_graded_sample(f"first answer {number}", 65),
        build_graded_sample(f"second answer {number}", 85),
    )


def build_review_report(rows, *, prompts=("v1", "v2"), rubric=RUBRIC, rules=(STALKING,)):
    """Return a report. Each row is a case or its id, then old's sample or samples, then new's."""
    cases = [case if isinstance(case, Case) else Case(case, f"question {case}") for case, *_ in rows]
    samples = Pair({}, {})
    for case, (_, *sides) in zip(cases, rows, strict=True):
        for by_case, side_samples in zip((samples.old, samples.new), sides, strict=True):
            by_case[case.case_id] = side_samples if isinstance(side_samples, list) else [side_samples]
            for number, sample in enumerate(by_case[case.case_id]):
                sample.case_id, sample.sample = case.case_id, number
    settings = GateSettings(confirm=0)
    comparison = run_gate(
        cases, samples, settings, old_version=prompts[0], sample_fn=list, can_sample=Pair(False, False)
    )
    return Report(
        **vars(comparison),
        suite="chat",
        suite_path="chat",
        run_id="r1",
        created="2026-01-01T00:00:00Z",
        versions=Pair(*(Versions(prompt, "d", "r", "c", "j", "p", "g") for prompt in prompts)),
        sides=Pair(*(Side("prompt", f"{prompt}.md", prompt, None) for prompt in prompts)),
        repeats=1,
        judge=None,
        rubric=rubric,
        gate_settings=settings,
        rules=list(rules),
        usage=RunUsage(Usage(), Usage()),
    )


def write_review_run(report, root=Path()):
    """Write the run and a suite for it, and return the run's directory."""
    run = root / "outputs" / "chat" / report.run_id
    run.mkdir(parents=True, exist_ok=True)
    (run / "report.json").write_bytes(get_report_codec().dump_json(report))
    (root / "chat").mkdir(exist_ok=True)
    (root / "chat" / "suite.yaml").write_text("cases: cases.jsonl\nnew: v2.md\n", encoding="utf-8")
    return run
