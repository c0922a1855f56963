"""The sample series of a `--fresh` run. Its id stays in the cache's metadata until the run finishes."""

from dataclasses import replace

from promptreg_nb.llm.cache.store import ResponseStore
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.hashing import compute_digest

_METADATA_KIND = "fresh"


class FreshSeries:
    """Continues the unfinished series of the same suite and options, or else starts the series `run_id`."""

    def __init__(self, store: ResponseStore, suite: Suite, options: Options, run_id: str) -> None:
        selection = {
            name: value for name, value in options.to_report_options().items() if name not in ("label", "note", "store")
        }
        self._store, self._key = store, compute_digest([suite.name, selection])
        self.series_id: str = store.get_metadata(_METADATA_KIND).get(self._key, run_id)
        self.is_resumed = self.series_id != run_id

    def apply_to_suite(self, suite: Suite) -> Suite:
        """Return `suite` with its variants in this series."""
        # In a drift check, old must keep its cached replies.
        keep_old = suite.old is None or suite.old.kind == "baseline" or suite.is_unchanged
        old = suite.old if keep_old or not suite.old else replace(suite.old, series=self.series_id)
        return replace(suite, old=old, new=replace(suite.new, series=self.series_id))

    def mark_started(self) -> None:
        self._store.set_metadata(_METADATA_KIND, self._key, self.series_id)

    def mark_finished(self) -> None:
        if self._store.get_metadata(_METADATA_KIND).get(self._key) == self.series_id:
            self._store.delete_metadata(_METADATA_KIND, self._key)
