"""A suite, loaded and validated, with the options applied."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from promptreg_nb.domain.case import Case, Check
from promptreg_nb.domain.comparison import Pair
from promptreg_nb.domain.conversation import Environment
from promptreg_nb.domain.report import SuiteRemovals, hash_subject
from promptreg_nb.domain.settings import GateSettings, JudgeSettings, ModelSettings, Rubric, Veto
from promptreg_nb.domain.suite_definition import SuiteDefinition
from promptreg_nb.storage.sidecars import BASELINE_FILE, LABELS_FILE, get_sidecar_path
from promptreg_nb.suite.variants.variant import Variant
from promptreg_nb.utils.hashing import strip_version_label
from promptreg_nb.utils.i18n import Language


@dataclass(frozen=True, kw_only=True)
class Suite:
    name: str
    # `suite.yaml`, or the bare case file.
    path: Path
    is_bare: bool = False
    case_files: tuple[Path, ...]
    # Every case, including the holdout.
    all_cases: tuple[Case, ...]
    # The cases that the options select.
    cases: tuple[Case, ...]
    # None when old is the baseline and none is saved yet.
    old: Variant | None
    new: Variant
    generator: ModelSettings
    judge: JudgeSettings | None
    # The text of `judge.prompt`; None for the built-in one.
    judge_prompt: str | None
    rubric: Rubric | None
    checks: tuple[Check, ...]
    vetoes: tuple[Veto, ...]
    repeats: int
    gate: GateSettings
    plugins: tuple[Path, ...] = ()
    # The language of reports: `--language`, or else `report_language`.
    language: Language = "en"
    # The working tree's. A case that it affects has its own reference.
    environment: Environment = field(default_factory=Environment)
    # The encoding of the case, reply and prompt files that are not Unicode; None guesses it.
    encoding: str | None = None
    # The working tree's cases, rules and gate settings, with no option applied and nothing restored.
    definition: SuiteDefinition | None = None
    # The ids of the cases whose expected answer has the mode "none" by inference, not by a setting.
    inferred_unchecked_ids: frozenset[str] = frozenset()
    # This suite before `restore_removed` changed it; None if nothing was restored.
    working_tree: Suite | None = None
    # Set by `restore_removed` when old is a git revision or a baseline.
    removed: SuiteRemovals | None = None
    # Check kinds that run old's version of the user's Python code. Each maps an argument to a `CheckFunction`.
    restored_kinds: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)

    @property
    def directory(self) -> Path:
        return self.path.parent

    @property
    def is_unchanged(self) -> bool:
        """Whether both sides send the same request to the same model for every case."""
        return all(self.old and self.old.can_share_reply(self.new, case) for case in self.cases)

    @property
    def variants(self) -> Pair[Variant]:
        """Both sides. With no baseline saved yet, new is on both."""
        return Pair(self.old or self.new, self.new)

    @property
    def baseline_path(self) -> Path:
        return get_sidecar_path(self.path, BASELINE_FILE, is_bare=self.is_bare)

    @property
    def labels_path(self) -> Path:
        return get_sidecar_path(self.path, LABELS_FILE, is_bare=self.is_bare)


def get_accepted_drops(gate: GateSettings, variants: Pair[Variant]) -> dict[str | None, str]:
    """Return the notes of the `gate.accept_drops` entries for `variants`, by category (None: every drop)."""
    old_version = strip_version_label(variants.old.prompt_version)
    new_version = hash_subject(variants.new.prompt_version, variants.new.generation_config_version)
    return {
        entry.category: entry.note
        for entry in gate.accept_drops
        if (strip_version_label(entry.old), entry.new) == (old_version, new_version)
    }
