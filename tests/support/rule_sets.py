"""Rule sets built in memory, with no suite on disk."""

from pathlib import Path

from promptreg_nb.domain.case import Case, Check
from promptreg_nb.domain.sample import Sample
from promptreg_nb.domain.settings import GateSettings, JudgeSettings, ModelSettings, Veto
from promptreg_nb.rules.rule_set import RuleSet
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.variants.variant import RecordedReplies, Variant


def build_case(input="Hello", checks=(), **fields):
    checks = tuple(Check(*pair) for pair in checks)
    fields = {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
    return Case("c1", input, checks=checks, source_location="cases.csv, row 2", **fields)


def build_rule_set(*cases, checks=(), vetoes=(), judge=False, plugins=()):
    return RuleSet(
        Suite(
            name="suite",
            path=Path("suite.yaml").absolute(),
            case_files=(),
            all_cases=cases,
            cases=cases,
            old=None,
            new=Variant("replies", "none", RecordedReplies({})),
            generator=ModelSettings(),
            judge=JudgeSettings(model="judge") if judge else None,
            judge_prompt=None,
            rubric=None,
            checks=tuple(Check(*pair) for pair in checks),
            vetoes=tuple(Veto(**veto) for veto in vetoes),
            plugins=plugins,
            repeats=1,
            gate=GateSettings(),
        )
    )


def check_reply(rule_set, case, reply, **fields):
    sample = Sample(case.case_id, reply=reply, **fields)
    rule_set.check_sample(case, sample)
    return sample


def run_check(kind, argument, reply, case=None, **fields):
    """Return the result of one check of `kind` on `reply`."""
    case = case or build_case()
    sample = check_reply(build_rule_set(case, checks=[(kind, argument)]), case, reply, **fields)
    assert sample.error is None
    return sample.checks[-1]
