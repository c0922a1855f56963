"""Python checks, registered check kinds and plugins."""

import json
import os
import py_compile
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import pytest

from promptreg_nb.errors import InputError
from promptreg_nb.rules.registry import check_kind
from promptreg_nb.suite.user_modules import load_user_module
from tests.support.apps import write_source
from tests.support.recorded_suites import run_recorded
from tests.support.rule_sets import build_case, build_rule_set, check_reply, run_check
from tests.support.suites import run_cli

PLUGIN = """
    from promptreg_nb import check_kind

    @check_kind("max_questions")
    def max_questions(reply, limit):
        return reply.count("?") <= limit, f"{reply.count('?')} questions"
"""


@pytest.fixture(autouse=True)
def _isolate_registered_kinds(monkeypatch):
    monkeypatch.setattr("promptreg_nb.rules.registry._registered", {})


def test_python_check_receives_reply_and_copy_of_case():
    write_source(
        "checks.py",
        """
        import numpy
        def is_short(reply): return numpy.less(len(reply), 3)
        def has_name(reply, case):
            name = case.vars.pop("name")
            return name in reply and not reply.tool_calls, f"looked for {case.name}"
        """,
    )
    case = build_case(vars={"name": "Ana"})
    assert run_check("python", "checks.py:is_short", "Hi").met is True
    result = run_check("python", "checks.py:has_name", "Hi Bo", case)
    assert (result.met, result.evidence, case.vars) == (False, "looked for Ana", {"name": "Ana"})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", "ZeroDivisionError: division by zero (checks.py, line 2)"),
        ("sys.exit(1)", "SystemExit"),
        ("pass", "returned NoneType"),
        ("return 'no'", "returned str"),
        ("return case.inptu", 'Did you mean "input"'),
        ("raise OSError(os.environ['MY_TOKEN'])", "OSError: ***"),
    ],
)
def test_exception_or_non_bool_result_is_an_error(body, message, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "very-secret")
    write_source("checks.py", f"import os, sys\ndef check(reply, case): {body}")
    sample = check_reply(build_rule_set(checks=[("python", "checks.py:check")]), build_case(), "Hi")
    assert message in sample.error
    assert [result.id for result in sample.checks] == ["complete"]


@pytest.mark.parametrize("source", ["def check(): pass", "async def check(reply): pass"])
def test_function_with_unsupported_signature_is_refused(source):
    write_source("checks.py", source)
    with pytest.raises(InputError, match=r"def check\(reply\)"):
        build_rule_set(checks=[("python", "checks.py:check")])


def test_edited_dependency_is_reloaded_and_changes_version():
    write_source("checks.py", "from limits_pkg import sizes\ndef check(reply): return len(reply) <= sizes.MAX_LENGTH")
    sizes = write_source("limits_pkg/sizes.py", "MAX_LENGTH = 1")
    py_compile.compile(sizes)
    case = build_case(checks=[("python", "checks.py:check")])
    first, original_stat = build_rule_set(case), sizes.stat()
    write_source(sizes, "MAX_LENGTH = 9")
    os.utime(sizes, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    second = build_rule_set(case)
    assert [check_reply(rule_set, case, "Hi").checks[-1].met for rule_set in (first, second)] == [False, True]
    assert first.version != second.version == build_rule_set(case).version


def test_modules_are_isolated_by_directory_and_from_caller(monkeypatch):
    for directory in "ab":
        write_source(f"{directory}/wording.py", f"WORD = '{directory}'")
        write_source(f"{directory}/json.py", "import json, wording\ndef word(): return json.dumps(wording.WORD)")
    assert [load_user_module(Path(directory, "json.py")).word() for directory in "ab"] == ['"a"', '"b"']
    caller_module = module_from_spec(spec_from_file_location("wording", Path("a/wording.py").resolve()))
    load_user_module(write_source("other.py", ""))
    monkeypatch.setitem(sys.modules, "wording", caller_module)
    assert load_user_module(Path("a/json.py")).word() == '"a"'
    assert sys.modules["wording"] is caller_module


def test_module_in_package_supports_relative_imports():
    write_source("shop/__init__.py", "")
    write_source("shop/prices.py", "TEA = 3")
    assert load_user_module(write_source("shop/checks.py", "from .prices import TEA")).TEA == 3


def test_registered_kind_works_in_checks_and_vetoes():
    @check_kind("starts_like")
    def starts_like(reply, length, case):
        return reply[:length] == case.input[:length]

    assert run_check("starts_like", 2, "Help").met
    assert check_reply(build_rule_set(vetoes=[{"id": "v", "unless": {"starts_like": 4}}]), build_case(), "Help").vetoes
    with pytest.raises(InputError, match="built-in"):
        check_kind("regex")


def test_kind_removed_from_plugin_is_unregistered():
    settings = {"checks": [("max_questions", 1)], "plugins": (write_source("plugin.py", PLUGIN),)}
    assert check_reply(build_rule_set(**settings), build_case(), "A? B?").checks[-1].evidence == "2 questions"
    write_source("plugin.py", "")
    with pytest.raises(InputError, match="not a check kind"):
        build_rule_set(**settings)


def test_cli_applies_plugin_kind_to_app_replies():
    write_source("suite/plugin.py", PLUGIN)
    write_source("suite/app.py", "def old(case): return 'Yes.'\nasync def new(case): return 'Why? How?'")
    write_source("suite/cases.jsonl", '{"id": "a", "input": "Hi"}')
    write_source(
        "suite/suite.yaml",
        """
        cases: cases.jsonl
        old: {python: app.py:old}
        new: {python: app.py:new}
        plugins: plugin.py
        checks: [{max_questions: 1}]
        """,
    )
    process = run_cli("run", "suite", "--out", "out")
    assert process.returncode == 1, process.stderr
    [regression] = json.loads(Path("out/report.json").read_text(encoding="utf-8"))["regressions"]
    assert (regression["rule"], regression["status"]) == ("max_questions:1", "confirmed")


def test_rule_that_raises_is_quoted_once_in_the_verdict():
    path = Path("checks.py").resolve()
    path.write_text("def divide(reply):\n    return 1 / 0\n", encoding="utf-8")
    reason = run_recorded(["Hi"], ["Hello"], checks=[{"python": f"{path}:divide"}]).reasons[0]
    assert 'Rule "python: ' in reason
    assert '""' not in reason
