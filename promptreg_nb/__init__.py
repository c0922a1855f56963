"""I changed my prompt; what did it break?

>>> import promptreg_nb as pr
>>> run = pr.run("cases/support", new="prompts/v3.md")
>>> run.verdict, run.cases, run.replies, run.scores
"""

lazy from promptreg_nb.api.acceptance import AcceptResult, accept
lazy from promptreg_nb.api.analysis import ablate, blame, calibrate
lazy from promptreg_nb.api.cases import import_cases, suggest_cases
lazy from promptreg_nb.api.job import Job
lazy from promptreg_nb.api.matrix import explore_matrix, matrix
lazy from promptreg_nb.api.notebook_defaults import open_run, open_suite
lazy from promptreg_nb.api.repair import repair
lazy from promptreg_nb.api.runs import compare, history, plan, run
lazy from promptreg_nb.api.scaffolding import init_suite
lazy from promptreg_nb.api.stages import DatasetManager, Gate, LLMJudge, ReportGenerator, ResponseGenerator, RuleChecker
lazy from promptreg_nb.api.widgets import curate, explore, review, review_disagreements
lazy from promptreg_nb.domain.run import Run
lazy from promptreg_nb.errors import EndpointError, InputError, PromptregError
lazy from promptreg_nb.rules.registry import check_kind
lazy from promptreg_nb.storage.runs import load_run
lazy from promptreg_nb.suite.case_view import CaseView
lazy from promptreg_nb.widgets import charts
lazy from promptreg_nb.widgets.calibration_charts import calibration_charts

__all__ = [
    "AcceptResult",
    "CaseView",
    "DatasetManager",
    "EndpointError",
    "Gate",
    "InputError",
    "Job",
    "LLMJudge",
    "PromptregError",
    "ReportGenerator",
    "ResponseGenerator",
    "RuleChecker",
    "Run",
    "ablate",
    "accept",
    "blame",
    "calibrate",
    "calibration_charts",
    "charts",
    "check_kind",
    "compare",
    "curate",
    "explore",
    "explore_matrix",
    "history",
    "import_cases",
    "init_suite",
    "load_run",
    "matrix",
    "open_run",
    "open_suite",
    "plan",
    "repair",
    "review",
    "review_disagreements",
    "run",
    "suggest_cases",
]
