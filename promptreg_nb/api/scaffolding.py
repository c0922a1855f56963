"""`pr.init_suite`."""

from pathlib import Path
from typing import Unpack

from promptreg_nb.api.options import CaseSource, InitOptions, list_option_names
from promptreg_nb.scaffold.project import create_project
from promptreg_nb.scaffold.result import InitResult
from promptreg_nb.suite.options import Options, require_known_options


def init_suite(
    folder: str | Path,
    *,
    template: str = "rules",
    prompt: str | Path | None = None,
    cases: CaseSource | None = None,
    from_config: str | Path | None = None,
    **options: Unpack[InitOptions],
) -> InitResult:
    """Create a suite with its notebooks, schema and CI workflow. For an existing suite, add only the missing files.

    Args:
        folder: The suite's directory.
        template: "rules" for code checks only, or "judged" for a rubric too.
        prompt: A prompt file to use instead of the example's. Requires `cases`.
        cases: A case file, or anything that `pr.import_cases` reads. Requires `prompt`.
        from_config: A promptfoo config, whose prompts, providers and tests become the suite. The result's `losses`
            lists what has no equivalent.

    The options are these of `pr.run`, and are written to suite.yaml:
        Generator: `model`, `base_url`, `api_key_env`, `param`.
        Judge: `judge_model`, `judge_base_url`, `judge_api_key_env`, `judge_param`.
    """
    require_known_options(options, list_option_names(InitOptions), "init_suite")
    return create_project(
        folder,
        Options.from_keywords(dict(options)),
        template=template,
        prompt=prompt,
        cases=cases,
        from_config=from_config,
    )
