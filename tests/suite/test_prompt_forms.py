"""Every prompt form through a run, a git revision, a baseline, blame, ablation and the workbench's editor."""

import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import yaml

import promptreg_nb as pr
from promptreg_nb.suite.loader import load_suite
from promptreg_nb.suite.options import Options
from tests.support.analysis_suite import NO_PROGRESS
from tests.support.git_projects import commit_without_outputs, run_suite
from tests.support.server import MockServer, get_all_text
from tests.support.suites import write_suite
from tests.support.widget_trials import run_trial

OLD_RULES = "Be kind.\nState the price."
CULPRIT = "Mock the customer."
NEW_RULES = f"Be kind.\n{CULPRIT}\nState the price.\nSign off."
CASES = [{"id": "c0", "input": "q0", "customer": {"name": "Kim"}, "is_member": False}]
FEW_SHOT_TURNS = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
APP_SOURCE = """
def reply(case, prompt):
    text = prompt if isinstance(prompt, str) else prompt[0]["content"]
    return "BAD" if "Mock" in text else text.splitlines()[0] if text else "empty"
"""


def build_message_list(rules):
    system = {"role": "system", "content": "Serve {{customer.name}}.\n" + rules}
    return [system, *FEW_SHOT_TURNS, {"role": "user", "content": "{{input}}"}]


@dataclass
class PromptForm:
    file_name: str
    # Takes the rules, and returns the content of the file.
    format_file: object
    selector: str = ""
    variant_keys: dict = field(default_factory=dict)
    suite_keys: dict = field(default_factory=dict)
    first_line: str = "Serve Kim."
    has_few_shot_turns: bool = False

    def write_prompt(self, rules):
        Path("s", self.file_name).write_text(self.format_file(rules), encoding="utf-8")

    def write_suite(self, server, rules):
        server.respond = lambda body: "BAD" if CULPRIT in get_all_text(body) else "fine"
        new = {"prompt": self.file_name + self.selector, **self.variant_keys}
        write_suite(server.url, cases=CASES, old=None, new=new, checks=[{"not_contains": "BAD"}], **self.suite_keys)
        Path("s/app.py").write_text(APP_SOURCE, encoding="utf-8")
        self.write_prompt(rules)


FORMS = {
    "default": PromptForm("p.md", lambda rules: "Serve {{customer.name}}.\n" + rules),
    "json": PromptForm("p.json", lambda rules: json.dumps(build_message_list(rules)), has_few_shot_turns=True),
    "yaml": PromptForm(
        "p.yaml", lambda rules: yaml.safe_dump({"messages": build_message_list(rules)[:-1]}), has_few_shot_turns=True
    ),
    "prompty": PromptForm(
        "p.prompty",
        lambda rules: (
            f"---\nname: shop\n---\nsystem:\nServe {{{{ customer.name | title }}}}.\n{rules}\n\n"
            "user:\nHi\n\nassistant:\nHello\n\nuser:\n{{question}}\n"
        ),
        has_few_shot_turns=True,
    ),
    "jinja": PromptForm(
        "p.j2", lambda rules: f"Serve {{{{ customer.name }}}}.\n{{% if not is_member -%}}\n{rules}\n{{%- endif %}}"
    ),
    "format": PromptForm("p.txt", lambda rules: "Serve {customer[name]}.\n" + rules, suite_keys={"template": "format"}),
    "none": PromptForm(
        "p.md",
        lambda rules: "Serve {{name}}.\n" + rules,
        variant_keys={"template": "none"},
        first_line="Serve {{name}}.",
    ),
    "constant": PromptForm("p.py", lambda rules: f"raise SystemExit\nP = 'Serve Kim.\\n' + {rules!r}", ":P"),
    "constant-list": PromptForm(
        "p.py", lambda rules: f"P = {build_message_list(rules)!r}", ":P", has_few_shot_turns=True
    ),
    "yaml-key": PromptForm("c.yaml", lambda rules: yaml.safe_dump({"a": {"b": f"Serve Kim.\n{rules}"}}), ":a.b"),
    "json-key": PromptForm(
        "c.json", lambda rules: json.dumps({"a": [build_message_list(rules)]}), ":a[0]", has_few_shot_turns=True
    ),
    "toml-key": PromptForm("c.toml", lambda rules: f'[a]\nb = """\nServe Kim.\n{rules}\n"""', ":a.b"),
    "app": PromptForm(
        "p.md",
        lambda rules: "Serve {{unknown}}.\n" + rules,
        variant_keys={"python": "app.py:reply", "version": "1"},
        first_line="Serve {{unknown}}.",
    ),
    "app-list": PromptForm(
        "p.json",
        lambda rules: json.dumps(build_message_list(rules)),
        variant_keys={"python": "app.py:reply", "version": "1"},
        first_line="Serve {{customer.name}}.",
    ),
}


@pytest.fixture
def server():
    with MockServer() as mock_server:
        yield mock_server


def select_forms(*names):
    return pytest.mark.parametrize("form", [FORMS[name] for name in names], ids=names)


def load_new_variant(new):
    return load_suite("s", Options.from_keywords({"new": new, "old": "none"})).new


@select_forms(*FORMS)
def test_form_passes_run_git_baseline_and_blame(server, form):
    form.write_suite(server, OLD_RULES)
    commit_without_outputs()
    first_run = run_suite(save_baseline=True)
    if "python" in form.variant_keys:
        assert first_run.report.cases[0].new[0].reply == form.first_line
    else:
        assert server.generator_requests[0]["messages"] == [
            {"role": "system", "content": f"{form.first_line}\n{OLD_RULES}"},
            *(FEW_SHOT_TURNS if form.has_few_shot_turns else []),
            {"role": "user", "content": "q0"},
        ]
    unchanged = run_suite().report
    assert (unchanged.gate.verdict, unchanged.usage.generator.calls) == ("pass", 0)

    form.write_prompt(NEW_RULES)
    for old in ("git:HEAD", "baseline"):
        run = run_suite(old=old)
        assert [change.case_id for change in run.report.regressions] == ["c0"]
        assert f"+{CULPRIT}" in (run.output_directory / "report.md").read_text(encoding="utf-8")
        result = pr.blame(run, **NO_PROGRESS)
        edits = {edit.number: edit.added for edit in result.report.edits}
        assert [[edits[number] for number in culprit.edits] for culprit in result.report.culprits] == [[CULPRIT]]

    reverted = load_new_variant({"prompt": str(result.reverted_path), **form.variant_keys})
    assert reverted.prompt == run.report.sides.new.prompt.replace(f"{CULPRIT}\n", "")
    assert reverted.prompt_format == run.report.sides.new.prompt_format


@select_forms("yaml", "format", "app")
def test_ablation_measures_each_section(server, form):
    form.write_suite(server, NEW_RULES.replace(CULPRIT, "Greet."))
    server.respond = lambda body: "fine" if "Be kind." in get_all_text(body) else "BAD"
    Path("s/app.py").write_text("def reply(case, prompt):\n    return 'fine' if 'kind' in prompt else 'BAD'\n")
    report = pr.ablate("s", **NO_PROGRESS).report
    verdicts = {section.title: trial.verdict for section, trial in zip(report.sections, report.omissions, strict=True)}
    assert [title for title, verdict in verdicts.items() if verdict == "needed"] == ["Be kind."]
    assert ("user: Hi" in verdicts) == form.has_few_shot_turns


@select_forms("json", "prompty", "jinja", "none", "constant-list", "toml-key", "app")
def test_editor_tries_and_saves_an_edit(server, form):
    form.write_suite(server, OLD_RULES)
    run = run_suite(old="none")
    view = pr.explore(run)
    edited = run.report.sides.new.prompt.replace("Be kind.", CULPRIT)
    status = run_trial(view, edited, "c0")
    assert (status["state"], status["counts"]) == ("done", {"loss": 1}), status["message"]

    arguments = shlex.split(view.save_edit(edited, "v2", "")["command"])
    saved = load_new_variant(yaml.safe_load(arguments[arguments.index("--new") + 1]))
    assert (saved.prompt, saved.prompt_format) == (edited, run.report.sides.new.prompt_format)
    assert bool(saved.app) == ("python" in form.variant_keys)


def test_blame_names_changed_app_code_as_an_edit(server):
    form = FORMS["app"]
    form.write_suite(server, OLD_RULES)
    commit_without_outputs()
    form.write_prompt(f"{OLD_RULES}\nSign off.")
    Path("s/app.py").write_text("def reply(case, prompt):\n    return 'BAD'\n")
    report = pr.blame("s", old="git:HEAD", **NO_PROGRESS).report
    [[number]] = [culprit.edits for culprit in report.culprits]
    assert report.edits[number - 1].added == "python: s/app.py:reply, version 1"


def test_app_without_prompt_parameter_is_refused(server):
    FORMS["app"].write_suite(server, OLD_RULES)
    Path("s/app.py").write_text("def reply(case):\n    return 'fine'\n")
    with pytest.raises(pr.InputError, match=r"def reply\(case, prompt\)"):
        run_suite(old="none")


def test_refused_syntax_still_loads_from_git_and_baseline(server):
    prompt = "{% if x %}Serve {is_member} {{a.b}}.{% endif %}"
    write_suite(server.url, cases=CASES, new_prompt=prompt, old=None, template="none")
    run_suite(save_baseline=True)
    baseline = json.loads(Path("s/baseline.json").read_text(encoding="utf-8"))
    del baseline["made_by"]["prompt_format"]
    Path("s/baseline.json").write_text(json.dumps(baseline), encoding="utf-8")
    write_suite(server.url, cases=CASES, new_prompt=prompt, old=None)
    commit_without_outputs()
    with pytest.raises(pr.InputError, match="template: jinja"):
        run_suite()

    Path("s/new.md").write_text("Be new.", encoding="utf-8")
    for old in ("git:HEAD", "baseline"):
        suite = load_suite("s", Options.from_keywords({"old": old}))
        assert suite.old.build_messages(suite.cases[0])[0]["content"] == prompt
    assert "c0" in suite.old.recorded_samples


@select_forms("json", "jinja", "constant-list")
def test_init_copies_prompt_in_its_own_form(server, form):
    form.write_suite(server, OLD_RULES)
    commit_without_outputs()
    pr.init_suite("shop", prompt=f"s/{form.file_name}{form.selector}", cases="s/cases.jsonl", model="gen")
    suite = load_suite("shop", Options())
    assert suite.new.source == f"../s/{form.file_name}{form.selector}"
    assert suite.is_unchanged
