"""Resolves a `VariantSpec` to a `Variant` by reading the files that it names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.prompt_format import TemplateName
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.errors import InputError
from promptreg_nb.formats.rows import JSON_SUFFIXES, WORKBOOK_SUFFIXES, YAML_SUFFIXES
from promptreg_nb.formats.strictness import is_strict, lenient_reading
from promptreg_nb.formats.text import read_text
from promptreg_nb.storage.sidecars import BASELINE_FILE, get_sidecar_path
from promptreg_nb.suite.cases.parser import load_cases
from promptreg_nb.suite.file_resolver import FileResolver
from promptreg_nb.suite.git import Revision, is_revision
from promptreg_nb.suite.model_overrides import apply_model_overrides
from promptreg_nb.suite.options import IN_MEMORY
from promptreg_nb.suite.prompts.sources import LoadedPrompt, load_prompt, split_selector
from promptreg_nb.suite.schema import SuiteFile, VariantSpec, read_config
from promptreg_nb.suite.tool_definitions import read_generator
from promptreg_nb.suite.variants.variant import ModelPrompt, RecordedReplies, Variant
from promptreg_nb.utils.hashing import compute_version
lazy from promptreg_nb.storage.baseline import read_baseline
lazy from promptreg_nb.suite.variants.app import build_app_variant
lazy from promptreg_nb.suite.variants.baseline import build_baseline_variant
lazy from promptreg_nb.suite.variants.recorded_replies import (
    load_replies,
    parse_replies,
    read_reply_rows,
    require_matching_inputs,
)
lazy from promptreg_nb.suite.variants.recorded_transcripts import hash_recorded_sample


@dataclass(frozen=True)
class VariantResolver:
    """Resolves the variants of one suite."""

    suite_path: Path
    is_bare: bool
    generator: ModelSettings
    cases: Sequence[Case]
    encoding: str | None = None
    # The suite's `template`.
    template: TemplateName = "default"

    def resolve_spec(self, spec: VariantSpec, files: FileResolver) -> Variant | None:
        """Return the variant that `spec` describes, or None for a baseline that is not saved yet."""
        variant = self._build_variant(spec, files)
        return variant and replace(variant, label=spec.label or variant.label, note=spec.note or variant.note)

    def _build_variant(self, spec: VariantSpec, files: FileResolver) -> Variant | None:
        if spec.python is not None:
            return build_app_variant(spec, files, *self._load_app_prompt(spec, files))
        if spec.prompt is None:
            return self._build_recorded_variant(spec, files)
        if files.revision and (spec.prompt == "baseline" or spec.prompt.startswith("git:")):
            raise InputError(f'{files.setting} is "{spec.prompt}", which can\'t be nested. Name a file: git:REF:path.')
        if spec.prompt == "baseline":
            baseline = read_baseline(get_sidecar_path(self.suite_path, BASELINE_FILE, is_bare=self.is_bare))
            return build_baseline_variant(baseline, self.cases) if baseline else None
        generator = apply_model_overrides(self.generator, spec.model_overrides, files)
        if spec.prompt == "none":
            return Variant("none", "none", ModelPrompt(None, generator))
        if spec.prompt.startswith("git:"):
            return self._build_git_variant(spec, generator, files)
        prompt, path = self._load_prompt(spec.prompt, spec, files)
        note_file = files.find_file(f"{spec.prompt}.note")
        note = read_text(note_file, self.encoding).strip() if note_file else None
        model_prompt = ModelPrompt(prompt.text, generator, path, prompt.format, prompt.unused_keys)
        return Variant("prompt", spec.prompt, model_prompt, note=note)

    def _load_app_prompt(self, spec: VariantSpec, files: FileResolver) -> tuple[LoadedPrompt | None, Path | None]:
        if spec.prompt is None or spec.prompt == "none":
            return LoadedPrompt("") if spec.prompt else None, None
        if spec.prompt != "baseline" and not spec.prompt.startswith("git:"):
            prompt, path = self._load_prompt(spec.prompt, spec, files)
            return prompt, None if files.revision else path
        ref, _, prompt_file = spec.prompt.removeprefix("git:").partition(":")
        if files.revision or not prompt_file:
            raise InputError(f'{files.setting}: an app\'s "prompt" is "{spec.prompt}". Name a file, or git:REF:path.')
        revision = Revision.resolve_ref(ref, self.suite_path.parent)
        return self._load_revision_prompt(revision, prompt_file, spec, files), None

    def _load_revision_prompt(
        self, revision: Revision, name: str, spec: VariantSpec, files: FileResolver
    ) -> LoadedPrompt:
        with revision.rewrite_error_paths(), lenient_reading():
            directories = tuple(filter(revision.contains_directory, (*files.directories, revision.repository)))
            return self._load_prompt(name, spec, FileResolver(directories, files.setting, revision))[0]

    def _load_prompt(self, name: str, spec: VariantSpec, files: FileResolver) -> tuple[LoadedPrompt, Path]:
        file_name, selector = split_selector(name)
        path = files.require_file(file_name) if selector else _require_prompt_file(name, files)
        prompt = load_prompt(
            path, selector, template=spec.template, default_template=self.template, encoding=self.encoding
        )
        return prompt, path

    def _build_recorded_variant(self, spec: VariantSpec, files: FileResolver) -> Variant:
        source = spec.replies
        is_path = isinstance(source, str)
        if not (is_path or hasattr(source, "columns")):
            raise InputError(f'{files.setting}: "replies" takes one file of replies.')
        table = files.require_file(source) if is_path else source
        rows = read_reply_rows(table, spec.columns, files.setting, self.encoding)
        origin = table.resolve() if is_path else id(table)
        replies = parse_replies(rows, self.cases)
        if is_strict():
            require_matching_inputs(rows, self.cases)
        name = source if is_path else IN_MEMORY
        if not any(case.case_id in replies for case in self.cases):
            raise InputError(
                f"{files.setting}: no case_id in {name} matches a case of the suite, such as "
                f'"{self.cases[0].case_id}". Give the cases and the replies the same ids.'
            )
        reply_hashes = {case_id: list(map(hash_recorded_sample, samples)) for case_id, samples in replies.items()}
        unused_columns = tuple(dict.fromkeys(column for row in rows for column in row.extra_columns))
        return Variant(
            "replies",
            name,
            RecordedReplies(replies, unused_columns, origin, spec.columns or {}),
            content_hash=compute_version(reply_hashes),
        )

    def _build_git_variant(self, spec: VariantSpec, generator: ModelSettings, files: FileResolver) -> Variant:
        source = spec.prompt or ""
        ref, _, prompt_file = source.removeprefix("git:").partition(":")
        revision = Revision.resolve_ref(ref, self.suite_path.parent)
        if prompt_file:
            prompt = self._load_revision_prompt(revision, prompt_file, spec, files)
            return Variant("git", source, ModelPrompt(prompt.text, generator, format=prompt.format))
        with revision.rewrite_error_paths(), lenient_reading():
            if self.is_bare:
                cases = load_cases([revision.check_out_file(self.suite_path)], require_ids=True, encoding=self.encoding)
                return Variant(
                    "git", source, ModelPrompt(None, generator), case_overrides={case.case_id: case for case in cases}
                )
            config = read_config(SuiteFile, revision.require_file(self.suite_path))
            if config.new is None:
                raise InputError(
                    f'{source}: the suite has no "new" at that revision. Name a prompt file: {source}:path.'
                )
            revision_files = FileResolver((self.suite_path.parent,), f"{source}: new", revision)
            revision_generator = read_generator(config, replace(revision_files, setting=source))
            resolver = replace(self, generator=revision_generator, encoding=config.encoding or self.encoding)
            revision_spec = config.new.model_copy(update={"template": spec.template or config.new.template})
            variant = replace(resolver, template=config.template).resolve_spec(revision_spec, revision_files)
        assert variant
        if spec.model_overrides and not variant.generator:
            raise InputError(
                f'{files.setting}: "{min(spec.model_overrides)}" has no effect, since "new" at {source} is '
                f"{'a Python app' if variant.app else 'a file of recorded replies'}. Remove it."
            )
        content = variant.content
        if isinstance(content, ModelPrompt):
            generator = apply_model_overrides(content.generator, spec.model_overrides, files)
            content = ModelPrompt(content.text, generator, format=content.format)
        return replace(variant, kind="git", source=source, content=content)


def _require_prompt_file(name: str, files: FileResolver) -> Path:
    """Return the prompt file `name`, or raise InputError if it is code or rows.

    Any text can be sent as a prompt, so such a file would otherwise be run, and might pass.
    """
    if name.endswith(".py"):
        raise InputError(
            f"{files.setting}: {name} is code, not a prompt. To run it, write '{{python: {name}:FUNCTION}}'. "
            f"For a prompt in it, write {name}:CONSTANT."
        )
    if not files.revision and not files.find_file(name) and is_revision(name, files.directories[-1]):
        raise InputError(f'{files.setting}: there is no file "{name}". For that revision, write git:{name}.')
    path = files.require_file(name)
    if _is_row_file(path):
        raise InputError(
            f"{files.setting}: {name} contains rows, not a prompt. For recorded replies, write '{{replies: {name}}}'."
        )
    return path


def _is_row_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix not in (".json", *YAML_SUFFIXES):
        return suffix in (".csv", ".tsv", *JSON_SUFFIXES, *WORKBOOK_SUFFIXES)
    # A prompt may also be written in JSON or YAML.
    try:
        with lenient_reading():
            return bool(load_replies(path))
    except InputError:
        return False
