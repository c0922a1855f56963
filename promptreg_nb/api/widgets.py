"""The `pr.*` functions that return a notebook widget."""

from collections.abc import Iterable
from pathlib import Path

from promptreg_nb.api.notebook_defaults import open_run, open_suite
from promptreg_nb.domain.run import Run
from promptreg_nb.errors import InputError
from promptreg_nb.utils.paths import get_project_root
from promptreg_nb.widgets.i18n import Language
lazy from promptreg_nb.analysis.calibration.result import CalibrationResult
lazy from promptreg_nb.labeling.random_sample import ReviewItem
lazy from promptreg_nb.labeling.session import ReviewSession, find_labels_path, get_default_annotator
lazy from promptreg_nb.widgets.curation import Curate
lazy from promptreg_nb.widgets.explorer.widget import Explorer
lazy from promptreg_nb.widgets.review import Review


def explore(run: Run | str | Path | None = None, language: Language | None = None) -> Explorer:
    """Return the workbench for `run`, by default the latest. `language` is "en", "zh", or None for the browser's."""
    return Explorer(open_run(run), language)


def curate(suite: str | Path | None = None, *, language: Language | None = None) -> Curate:
    """Return the panel for the candidates and the health of `suite`. Its `health` attribute has the findings as data.

    `language` is "en", "zh", or None for the browser's.
    """
    return Curate(open_suite(suite), language)


def review(
    run: Run | str | Path | None = None,
    *,
    annotator: str | None = None,
    items: Iterable[ReviewItem | str] | str | None = None,
    blind: bool = True,
    labels: str | Path | None = None,
    language: Language | None = None,
) -> Review:
    """Return the panel for labelling the replies of a run.

    Args:
        run: A run or its directory. Defaults to the latest.
        annotator: The name that is saved with each label. Defaults to your name in git.
        items: Case ids to review instead of the queue.
        blind: Hide which reply is new, and the judge's grades.
        labels: A file to use instead of the suite's labels.jsonl.
        language: "en", "zh", or None for the browser's.
    """
    run = open_run(run)
    try:
        path = get_project_root() / Path(labels).expanduser() if labels else find_labels_path(run.suite_path)
    except InputError as error:
        raise InputError(f'{error}\nTo review without the suite, name a file: labels="labels.jsonl".') from None
    name = get_default_annotator() if annotator is None else str(annotator)
    session = ReviewSession(run.report, path, name, items=[items] if isinstance(items, str) else items, blind=blind)
    return Review(session, language)


def review_disagreements(
    found: CalibrationResult, *, annotator: str | None = None, language: Language | None = None
) -> Review | None:
    """Return the review panel for the items on which the judge and the annotators disagree, or None if there are none.

    The largest disagreement is first, and the judge's reasons are visible. `found` is the result of `pr.calibrate`.
    `annotator` and `language` are as in `pr.review`.
    """
    if not found.disputed_items:
        return None
    if found.run is None:
        raise InputError("Review needs a run of this suite. Make one with promptreg run, or read `disagreements`.")
    return review(found.run, annotator=annotator, items=found.disputed_items, blind=False, language=language)
