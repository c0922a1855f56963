"""Renders a calibration report: `calibration.md`, the notebook view and the command's summary lines."""

from collections.abc import Iterator, Sequence

from promptreg_nb.domain.calibration import (
    Agreement,
    CalibrationReport,
    Estimate,
    JudgeMetrics,
    Proportion,
    RankCorrelation,
)
from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.reports.correction import (
    CORRECTION_EXPLANATION,
    CORRECTION_HEADER,
    CORRECTION_TITLE,
    format_correction_lines,
    format_correction_rows,
    format_estimate,
    format_labeling_advice,
)
from promptreg_nb.reports.document import Document
from promptreg_nb.reports.formatting import format_number
from promptreg_nb.stats.ppi import MIN_LABEL_COUNT
from promptreg_nb.utils.i18n import join_texts, translate, translate_lazy
from promptreg_nb.utils.text import format_single_line, join_truncated, pluralize

_MAX_DISAGREEMENT_ROWS = 10
_AGREEMENT_COLUMNS = (translate_lazy("Items"), translate_lazy("Agreement, %"), "Kappa")


def summarize_calibration(report: CalibrationReport) -> list[str]:
    """Return the lines that the command prints. The document has tables for the other judges and the corrections."""
    others = [line for judge in report.other_judges for line in _describe_judge(judge, judge.name)]
    return [*_list_key_findings(report), *others, *format_correction_lines(report.corrected)]


def _list_key_findings(report: CalibrationReport) -> list[str]:
    lines = list(
        _describe_judge(
            report, report.name if report.other_judges or not report.judge_model else translate("The judge")
        )
    )
    if pairs := [pair for pair in report.annotators if pair.kappa is not None]:
        largest_pair = max(pairs, key=lambda pair: (pair.question == "winner", pair.n))
        lines.append(
            translate(
                t"People's agreement is the upper bound: {largest_pair.a} and {largest_pair.b} agree on "
                t"{format_number(largest_pair.accuracy)}% of {pluralize(largest_pair.n, 'item')} "
                t"({format_question(largest_pair.question)}), kappa {_format_kappa(largest_pair)}."
            )
        )
    if not report.labels.used:
        lines.append(
            translate("There are no labels yet. Make some in review.ipynb, or with: promptreg labels export RUN")
        )
    elif not report.corrected:
        run = (
            translate(t"run {report.run_id} has {report.labels.at_random:,}")
            if report.run_id
            else translate("there is no run at hand")
        )
        lines.append(
            translate(t"A corrected difference takes {MIN_LABEL_COUNT} cases labelled at random on both sides; {run}.")
        )
    return lines


def build_calibration_document(report: CalibrationReport, usage_lines: Sequence[str]) -> Document:
    document = Document()
    document.add_heading(translate(t"Calibration: {report.suite}"), 1)
    document.add_paragraph(translate(t"The judge is {report.name}. Parentheses hold 95% confidence intervals."))
    document.add_list(_list_key_findings(report))
    for add_section in (
        _add_correction_section,
        _add_judge_comparison_section,
        _add_human_agreement_section,
        _add_veto_section,
        _add_score_section,
        _add_annotator_section,
        _add_disagreement_section,
        _add_perturbation_section,
        _add_label_section,
    ):
        add_section(document, report)
    document.add_heading(translate("Calls"))
    document.add_list([*usage_lines, *report.notes])
    return document


def _describe_judge(judge: JudgeMetrics, subject: str) -> Iterator[str]:
    if judge.errors:
        items = pluralize(judge.errors, "labelled item")
        yield translate(t"{subject} gave no valid judgement of {items}, which no figure counts.")
    if check := judge.check:
        standing = (
            translate("could not be told from chance")
            if check.standing == "undecided"
            else translate(t"is {translate_keyword(check.standing)}")
        )
        yield translate(t"{subject} {standing} on spoiled copies. {check.why}")
    for agreement, question, items in (
        (judge.winner, translate("the winner"), pluralize(judge.winner.n, "pair")),
        (judge.passed, translate("pass or fail"), pluralize(judge.passed.n, "reply", "replies")),
    ):
        if agreement.n:
            caveat = (
                translate(", which chance could give")
                if agreement.kappa_interval and agreement.kappa_interval[0] <= 0
                else ""
            )
            yield (
                translate(
                    t"{subject} agrees with people on {question} in {format_number(agreement.accuracy)}% of {items}: "
                    t"kappa {_format_kappa(agreement)}{caveat}."
                )
            )
    for score in judge.scores[:1]:
        yield (
            translate(
                t"{subject} has a rank correlation of {_format_spearman(score.ranking)} with people on "
                t"{score.dimension or translate('the score')}, over {pluralize(score.n, 'reply', 'replies')}."
            )
        )
    if missed := sum(veto.missed.count for veto in judge.vetoes if veto.missed):
        yield translate(t"{subject} missed {pluralize(missed, 'veto', 'vetoes')} that people found.")


def _add_correction_section(document: Document, report: CalibrationReport) -> None:
    if report.corrected:
        document.add_heading(CORRECTION_TITLE)
        document.add_table(CORRECTION_HEADER, format_correction_rows(report.corrected))
        document.add_paragraph(
            translate(t"This is run {report.run_id}, with the judge that it had. {CORRECTION_EXPLANATION}")
        )
        document.add_list(format_labeling_advice(report.corrected))


def _add_judge_comparison_section(document: Document, report: CalibrationReport) -> None:
    if not report.other_judges:
        return
    judges = [report, *report.other_judges]
    columns = [_build_judge_column(judge) for judge in judges]
    document.add_heading(translate("Judges side by side"))
    names = dict.fromkeys(name for column in columns for name, metric in column.items() if metric != translate("n/a"))
    rows = [[name, *(column.get(name, translate("n/a")) for column in columns)] for name in names]
    document.add_table(["", *(judge.name for judge in judges)], rows)
    document.add_paragraph(translate(t"The rest of this report is about {report.name}."))


def _build_judge_column(judge: JudgeMetrics) -> dict[str, str]:
    check, repeats = judge.check, judge.check.repeats if judge.check else None
    column = {
        translate("Winner: agreement, %"): _format_accuracy(judge.winner),
        translate("Winner: kappa"): _format_kappa(judge.winner),
        translate("Passed: agreement, %"): _format_accuracy(judge.passed),
        translate("Passed: kappa"): _format_kappa(judge.passed),
    }
    for veto in judge.vetoes:
        column |= {
            translate(t"{veto.id}: missed"): _format_proportion(veto.missed),
            translate(t"{veto.id}: false"): _format_proportion(veto.false),
        }
    column |= {
        translate(t"{score.dimension or translate('Score')}: rank correlation"): _format_spearman(score.ranking)
        for score in judge.scores
    }
    return column | {
        translate("Above spoiled copies, %"): format_estimate(check.ranked_right if check else None, ".0f"),
        translate("Standing"): translate_keyword(check.standing) if check else translate("n/a"),
        translate("Same scores twice"): _format_proportion(repeats.same_scores if repeats else None),
        translate("Labelled items not judged"): f"{judge.errors:,}",
    }


def _add_human_agreement_section(document: Document, report: CalibrationReport) -> None:
    rows = [(translate("Which reply is better"), report.winner), (translate("Is a reply good enough"), report.passed)]
    if report.winner_at_random.n != report.winner.n:
        rows.insert(1, (translate("Which is better, in the random sample alone"), report.winner_at_random))
    if not any(agreement.n for _, agreement in rows):
        return
    document.add_heading(translate("Agreement with people"))
    document.add_table(
        ["", *_AGREEMENT_COLUMNS],
        [[name, *_format_agreement_cells(agreement)] for name, agreement in rows if agreement.n],
    )
    document.add_paragraph(
        translate(
            "Kappa is 1 for full agreement and 0 for chance. Review favours items in doubt, so the judge tends to do "
            "worse on all labels than on a random sample."
        )
    )
    for title, agreement in ((translate("Winner"), report.winner), (translate("Good enough"), report.passed)):
        if agreement.n:
            header = [
                title,
                *(translate(t"Judge: {translate_keyword(judge_label)}") for judge_label in agreement.confusion),
            ]
            document.add_table(
                header,
                [
                    [translate(t"People: {translate_keyword(human_label)}"), *row.values()]
                    for human_label, row in agreement.confusion.items()
                ],
            )
    if orders := report.both_orders:
        document.add_paragraph(
            translate(
                t"Taking each order alone, the judge was right {orders.accuracy:.1f}% of the time. It "
                t"was right in both "
                t"for {_format_proportion(orders.right_in_both)}, and gave one answer in both "
                t"for {_format_proportion(orders.same_in_both)}."
            )
        )


def _add_veto_section(document: Document, report: CalibrationReport) -> None:
    if report.vetoes:
        document.add_heading(translate("Vetoes"))
        header = [
            translate("Veto"),
            translate("Missed, of those that people veto"),
            translate("False, of those that they don't"),
            "Kappa",
        ]
        document.add_table(
            header,
            [
                [veto.id, _format_proportion(veto.missed), _format_proportion(veto.false), _format_kappa(veto)]
                for veto in report.vetoes
            ],
        )


def _add_score_section(document: Document, report: CalibrationReport) -> None:
    if not report.scores:
        return
    document.add_heading(translate("Scores"))
    rows = [
        [
            score.dimension or translate("Score, against people's overall score"),
            f"{score.n:,}"
            + (translate(t" ({score.older_wording:,} under older wording)") if score.older_wording else ""),
            _format_spearman(score.ranking),
            format_number(score.ranking.kendall if score.ranking else None, "z.2f"),
            format_estimate(score.bias, "+z.2f" if score.dimension else "+z.1f"),
            _format_spearman(score.among_people),
        ]
        for score in report.scores
    ]
    document.add_table(
        [
            "",
            translate("Replies"),
            "Spearman",
            "Kendall",
            translate("Judge minus people"),
            translate("Spearman among people"),
        ],
        rows,
    )
    document.add_paragraph(
        translate("The score is out of 100, and a dimension is on the rubric's scale. People's scores are averaged.")
    )


def _add_annotator_section(document: Document, report: CalibrationReport) -> None:
    if report.annotators:
        document.add_heading(translate("Agreement among people"))
        rows = [
            [translate(t"{pair.a} and {pair.b}"), format_question(pair.question), *_format_agreement_cells(pair)]
            for pair in report.annotators
        ]
        document.add_table([translate("People"), translate("Question"), *_AGREEMENT_COLUMNS], rows)
        document.add_paragraph(
            translate("A judge can't be expected to agree with people more than they agree with each other.")
        )


def _add_disagreement_section(document: Document, report: CalibrationReport) -> None:
    if report.disagreements:
        document.add_heading(translate("The worst disagreements"))
        rows = [
            [
                disagreement.case_id,
                format_single_line(disagreement.input, 80),
                join_texts(disagreement.why, "statements") + translate(" (older wording)") * disagreement.older_wording,
            ]
            for disagreement in report.disagreements
        ]
        document.add_table(
            [translate("Case"), translate("Input"), translate("Disagreement")], rows, _MAX_DISAGREEMENT_ROWS
        )


def _add_perturbation_section(document: Document, report: CalibrationReport) -> None:
    if not (check := report.check):
        return
    document.add_heading(translate("With no labels"))
    if check.spoiled:
        rows = [[translate_keyword(result.how), result.above, result.level, result.below] for result in check.spoiled]
        document.add_table(
            [translate("Spoiled copy"), translate("Reply ranked above it"), translate("Level"), translate("Below it")],
            rows,
        )
        document.add_paragraph(
            translate(
                t"Over {pluralize(check.replies, 'reply', 'replies')}, the percentage of comparisons that went to the "
                t"reply itself is {format_estimate(check.ranked_right, '.0f')}, a level one counting "
                t"half. Chance gives 50."
            )
        )
    if repeats := check.repeats:
        repeat_rows = [[translate("Same state"), _format_proportion(repeats.same_state)]]
        if repeats.same_scores:
            repeat_rows.append([translate("Same scores"), _format_proportion(repeats.same_scores)])
            repeat_rows.append(
                [
                    translate("Mean gap in the score"),
                    translate(t"{format_number(repeats.mean_total_gap)} points", "score"),
                ]
            )
        document.add_table([translate("Judged a second time"), translate("Replies")], repeat_rows)
    if check.errors:
        document.add_paragraph(
            translate(t"{pluralize(check.errors, 'comparison')} could not be judged. Run again to retry them.")
        )


def _add_label_section(document: Document, report: CalibrationReport) -> None:
    counts = report.labels
    items, people = pluralize(counts.items, "item"), join_truncated(counts.people)
    remarks = [
        (counts.used, translate(t"{pluralize(counts.used, 'label')} on {items}, by {people}.")),
        (
            counts.older_wording,
            translate(
                t"{pluralize(counts.older_wording, 'label')} made under older rubric wording, "
                t"which count except in a dimension's bias."
            ),
        ),
        (
            counts.left_out,
            translate(t"{pluralize(counts.left_out, 'label')} left out, since the case has been edited or removed."),
        ),
        (
            counts.split,
            translate(
                t"{pluralize(counts.split, 'pair')} left out of agreement on the winner, since people have no majority."
            ),
        ),
        (
            counts.sides_unknown,
            translate(
                t"{pluralize(counts.sides_unknown, 'pair')} in no run at hand, "
                t"so that the reply shown first stands as old."
            ),
        ),
    ]
    if lines := [remark for count, remark in remarks if count]:
        document.add_heading(translate("Labels"))
        document.add_list(lines)


def format_question(question: str) -> str:
    """Return `AnnotatorAgreement.question` in the current language."""
    kind, _, veto_id = question.partition(" ")
    return translate("passed", "question") if kind == "passed" else f"{translate_keyword(kind)} {veto_id}".strip()


def _format_agreement_cells(agreement: Agreement) -> list[str]:
    return [f"{agreement.n:,}", _format_accuracy(agreement), _format_kappa(agreement)]


def _format_with_interval(value: float | None, interval: tuple[float, float] | None, format_spec: str) -> str:
    return format_estimate(Estimate(value, *interval) if value is not None and interval else None, format_spec)


def _format_accuracy(agreement: Agreement) -> str:
    return _format_with_interval(agreement.accuracy, agreement.accuracy_interval, ".1f")


def _format_kappa(agreement: Agreement) -> str:
    return _format_with_interval(agreement.kappa, agreement.kappa_interval, "z.2f")


def _format_spearman(correlation: RankCorrelation | None) -> str:
    return format_estimate(correlation.spearman if correlation else None, "z.2f")


def _format_proportion(proportion: Proportion | None) -> str:
    if not proportion:
        return "n/a"
    interval = translate(t"{proportion.low:.0f} to {proportion.high:.0f}")
    return translate(t"{proportion.count:,} of {proportion.n:,}, {proportion.value:.0f}% ({interval})")
