"""The resources that a run uses: the model client, the app runner and the progress sink."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from promptreg_nb.apps.runner import AppRunner
from promptreg_nb.domain.case import Case
from promptreg_nb.llm.client import LlmClient
from promptreg_nb.llm.types import ModelResponse
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.variants.variant import App
from promptreg_nb.utils.progress import Progress
from promptreg_nb.utils.progress_bars import TerminalProgress


@dataclass(frozen=True)
class RunContext:
    """Holds no case, rule or variant, so several comparisons can share one cache and one budget."""

    client: LlmClient
    apps: AppRunner
    progress: Progress
    # Whether a run's first samples and their judgements go through the Batch API.
    use_batch: bool = False
    has_budget: bool = False

    @classmethod
    def from_options(cls, options: Options, progress: Progress) -> Self:
        """Create the resources. Nothing is opened until it is used."""
        client = LlmClient(
            options.store_path, concurrency=options.concurrency, max_cost=options.max_cost, progress=progress
        )
        apps = AppRunner(client.store, progress, concurrency=options.concurrency, dask_address=options.dask)
        return cls(client, apps, progress, use_batch=options.batch, has_budget=options.max_cost is not None)

    def run_app(self, app: App, calls: Sequence[tuple[Case, str]], task: str) -> list[ModelResponse]:
        """Return the result of `AppRunner.run_app`, and count its calls as the generator's."""
        responses = self.apps.run_app(app, calls, task)
        usage, cached_count = self.client.usage.generator, sum(response.is_cached for response in responses)
        usage.calls += len(responses) - cached_count
        usage.reused += cached_count
        if cached_count < len(responses):
            # Python apps bypass the model client, so `tokens` and `cost` are unknown (None).
            usage.tokens = usage.cost = None
        return responses

    def close(self) -> None:
        """Release connections, workers and embedded models. They are opened again on the next use."""
        self.apps.close()
        self.client.close()
        if isinstance(self.progress, TerminalProgress):
            self.progress.close()
