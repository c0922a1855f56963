"""The parts of a suite that decide a verdict, as its files define them."""

from dataclasses import dataclass, field

from promptreg_nb.domain.case import Case, Check
from promptreg_nb.domain.conversation import DEFAULT_MAX_TOOL_STEPS
from promptreg_nb.domain.settings import GateSettings, JudgeSettings, Rubric, SimulatorSettings, Veto


@dataclass(frozen=True, kw_only=True)
class SuiteDefinition:
    """Cases, rules and gate settings, with no option applied. A baseline stores one."""

    cases: tuple[Case, ...] = ()
    checks: tuple[Check, ...] = ()
    vetoes: tuple[Veto, ...] = ()
    rubric: Rubric | None = None
    judge: JudgeSettings | None = None
    judge_prompt: str | None = None
    repeats: int = 1
    gate: GateSettings
    # Paths relative to the suite's directory.
    plugins: tuple[str, ...] = ()
    tool_handler: str | None = None
    max_tool_steps: int = DEFAULT_MAX_TOOL_STEPS
    simulator: SimulatorSettings | None = None
    # The text of `simulator.prompt`; None for the built-in one.
    simulator_prompt: str | None = None
    # In a baseline only: the lines of each Python file of the checks and the tool handler, by relative path.
    files: dict[str, list[str]] = field(default_factory=dict)
