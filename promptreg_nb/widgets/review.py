"""The review widget: blind labelling of one pair of replies at a time, by keyboard."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
lazy import pandas as pd

from promptreg_nb.domain.alignment import align_turns, list_turns
from promptreg_nb.domain.label import OVERALL_SCALE, Label, Ratings, Retraction, WinnerChoice
from promptreg_nb.domain.sample import Sample
from promptreg_nb.labeling.queue import QueueEntry, get_run_winner, get_veto_texts, list_judged_vetoes
from promptreg_nb.labeling.session import ReviewSession
from promptreg_nb.labeling.table import LABEL_TABLE_COLUMNS, build_label_table
from promptreg_nb.reports.html import render_element, render_html_table
from promptreg_nb.storage.labels import append_labels, read_labels
from promptreg_nb.utils.hashing import compute_digest
from promptreg_nb.utils.i18n import localize, translate_lazy
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.validation import format_key_path, to_input_error
from promptreg_nb.widgets.base import BaseWidget, Payload, action
from promptreg_nb.widgets.earlier_labels import describe_earlier_labels
from promptreg_nb.widgets.i18n import Language
from promptreg_nb.widgets.rule_names import RuleNames
from promptreg_nb.widgets.serialization import describe_conversation, format_variables
from promptreg_nb.widgets.transcripts import describe_turns

# The text for each value of `QueueEntry.chosen`.
_QUEUE_REASONS = {
    "random": translate_lazy("drawn at random"),
    "evidence": translate_lazy("the judge's quotation is not in the reply"),
    "lead": translate_lazy("a lead matched, but the judge found no veto"),
    "label": translate_lazy("the judge and an earlier label disagree"),
    "veto": translate_lazy("the judge vetoed a reply"),
    "gate": translate_lazy("the case failed the gate"),
    "repeats": translate_lazy("repeats disagree"),
    "near_tie": translate_lazy("a near tie"),
    "picked": translate_lazy("opened by name"),
    "imported": translate_lazy("imported"),
    "imported_random": translate_lazy("imported as a random sample"),
}


class Review(BaseWidget):
    """Each action that changes the queue takes the `step` of the page that the browser displays."""

    entry_module = "review.js"
    stylesheet = "review.css"

    def __init__(self, session: ReviewSession, language: Language | None = None) -> None:
        super().__init__(language)
        self._session = session
        self._veto_texts = get_veto_texts(session.report)
        self._rule_names = RuleNames(session.report)
        # Incremented on each change, so that a stale second view cannot label replies that it did not display.
        self._step = 0

    @property
    def labels(self) -> pd.DataFrame:
        """The current labels of all annotators on this run's replies, one row per reply and annotator.

        The rows reveal the sides, so a blind review omits the cases that are still pending.
        """
        session = self._session
        hidden_case_ids = {entry.item.case.case_id for entry in session.pending if session.blind}
        rows = build_label_table(session.report, read_labels(session.path))
        rows = [row for row in rows if row["case_id"] not in hidden_case_ids]
        return pd.DataFrame(rows, columns=list(LABEL_TABLE_COLUMNS))

    @action
    def get_page(self) -> Payload:
        session = self._session
        return {
            "step": self._step,
            "annotator": session.annotator,
            "file": format_path(session.path),
            "done": len(session.completed),
            "total": len(session.completed) + len(session.pending),
            "overall_scale": OVERALL_SCALE,
            "rubric": session.report.rubric,
            "entry": self._describe_entry(session.pending[0]) if session.pending else None,
        }

    @action
    def save_label(self, step: int, winner: WinnerChoice, ratings: list[dict[str, Any]], note: str = "") -> Payload:
        if step != self._step:
            return self._get_stale_page()
        try:
            self._session.save_label(winner, [Ratings.model_validate(values) for values in ratings], note)
        except ValidationError as error:
            raise to_input_error(error, format_key_path) from None
        return self._advance_step() | {"last": self._describe_label(*self._session.completed[-1])}

    @action
    def amend_note(self, step: int, note: str) -> Payload:
        """Replace the note of the label that was just saved. The browser has not revealed it, so it stays blind."""
        if step != self._step:
            return self._get_stale_page()
        session = self._session
        entry, previous = session.completed[-1]
        label = Label.model_validate(previous.model_dump(exclude={"id", "created"}) | {"note": note.strip()})
        append_labels(session.path, [label, Retraction(annotator=session.annotator, retracts=previous.id)])
        session.completed[-1] = entry, label
        return self._advance_step() | {"last": self._describe_label(entry, label)}

    @action
    def undo_label(self, step: int) -> Payload:
        if step != self._step:
            return self._get_stale_page()
        label = self._session.undo_label()
        ratings = [reply.model_dump(include=set(Ratings.model_fields)) for reply in label.replies]
        return self._advance_step() | {"draft": {"ratings": ratings, "note": label.note}}

    @action
    def defer_entry(self, step: int) -> Payload:
        if step != self._step:
            return self._get_stale_page()
        self._session.defer_entry()
        return self._advance_step()

    def render_static_html(self) -> str:
        t, session = self.translate, self._session
        done_count, total_count = len(session.completed), len(session.completed) + len(session.pending)
        progress = t(
            t"{session.annotator} has labelled {done_count:,} of {total_count:,}. Run this in Jupyter to go on."
        )
        reasons = Counter(localize(_QUEUE_REASONS[entry.chosen]) for entry in session.pending).most_common()
        header = t("Why it is queued"), t("Waiting")
        table = render_html_table(header, reasons) if reasons else None
        return render_element("div", render_element("p", progress), table)

    def _get_stale_page(self) -> Payload:
        return self.get_page() | {"stale": True}

    def _advance_step(self) -> Payload:
        self._step += 1
        return self.get_page()

    def _describe_entry(self, entry: QueueEntry) -> Payload:
        case, is_blind = entry.item.case, self._session.blind
        samples = entry.samples[: 1 if entry.item.has_identical_replies else 2]
        return {
            # The browser stores drafts under these keys. They depend only on the texts, so they reveal no side.
            "key": compute_digest([str(self._session.path), self._session.annotator, case.input, entry.item.key]),
            "reply_keys": [sample.text_hash for sample in samples],
            "input": case.input,
            "context": case.context,
            "expected_behavior": case.expected_behavior,
            "vars": format_variables(case.vars),
            "vetoes": [{"id": veto, "text": self._veto_texts.get(veto, veto)} for veto in list_judged_vetoes(case)],
            "simulated_user": case.simulated_user,
            **_describe_replies(samples, is_blind=is_blind),
            "sides": None if is_blind else entry.sides,
            "rules": None if is_blind else self._rule_names.describe_case_rules(case),
            **({} if is_blind else self._describe_assessments(entry)),
        }

    def _describe_assessments(self, entry: QueueEntry) -> Payload:
        """Return the run's result and the earlier labels for `entry`. Both reveal the sides."""
        return {
            "run_winner": get_run_winner(entry.item, self._session.report),
            "earlier_labels": describe_earlier_labels(entry.item, self._session.earlier_labels),
        }

    def _describe_label(self, entry: QueueEntry, label: Label) -> Payload:
        """Return the saved `label` with the sides and grades that a blind review withholds until then."""
        item = entry.item
        human_winner = {"a": entry.sides[0], "b": entry.sides[1]}.get(label.winner or "", "tie")
        return {
            "case": replace(item.case, old=[item.old], new=[item.new], confirm_old=[], confirm_new=[]),
            "rules": self._rule_names.describe_case_rules(item.case),
            "sides": entry.sides,
            "has_identical_replies": item.has_identical_replies,
            "queue_reason": _QUEUE_REASONS[entry.chosen],
            "human_winner": "tie" if item.has_identical_replies else human_winner,
            **self._describe_assessments(entry),
        }


def _describe_replies(samples: Sequence[Sample], *, is_blind: bool) -> Payload:
    if not any(sample.messages for sample in samples):
        return {"replies": [_anonymize_sample(sample) if is_blind else sample for sample in samples]}
    transcripts = [list_turns(sample) for sample in samples]
    replies = [
        {"turns": describe_turns(turns), "context": sample.context}
        if is_blind
        else describe_conversation(sample, turns)
        for sample, turns in zip(samples, transcripts, strict=True)
    ]
    return {"replies": replies, "divergence": align_turns(transcripts[0], transcripts[-1]).divergence}


def _anonymize_sample(sample: Sample) -> Payload:
    # Any other field, such as the model name or the latency, could reveal the side.
    return {"reply": sample.reply, "tool_calls": sample.tool_calls, "context": sample.context}
