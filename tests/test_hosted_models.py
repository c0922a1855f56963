"""The hosted models that the docs and templates name are current, and work with the settings given for them."""

import re
import shutil
from pathlib import Path
from typing import get_args

import anthropic.types
import pytest
import yaml
from anthropic._data.deprecated_models import DEPRECATED_MODELS
from openai.types.shared import chat_model

import promptreg_nb as pr
from tests import ROOT
from tests.support.protocol_server import MockProtocolServer
from tests.support.server import build_error_response, build_judge_response, is_judge_request

MODEL_NAME = re.compile(r"\b(?:gpt-\d|claude-[a-z]+-\d)[\w.-]*(?<![.-])")
# Passes the critical cases of the support example and of the suite that `init` writes.
REPLY = "Please unplug it. We open at 9 am."
EXAMPLE_PATTERNS = ("README*.md", "docs/**/*.md", "cases/*/suite.yaml", "promptreg_nb/scaffold/templates/*.*")


def list_current_models():
    _, heading, notice = Path(chat_model.__file__).read_text(encoding="utf-8").partition("Deprecated values:")
    assert heading, "the SDK no longer lists its deprecated models here"
    deprecated = {*re.findall(r'"([\w.-]+)"', notice), *DEPRECATED_MODELS}
    return {*get_args(chat_model.ChatModel), *get_args(get_args(anthropic.types.Model)[0])} - deprecated


class HostedModelServer(MockProtocolServer):
    """Rejects what current reasoning models reject, and records each rejection."""

    def __init__(self):
        super().__init__(lambda body: build_judge_response(body) if is_judge_request(body) else REPLY)
        self.current_models, self.rejections = list_current_models(), []

    def find_rejection(self, api, body):
        unsupported = {"temperature", "top_p", "logprobs", "top_logprobs"}
        unsupported |= {"max_tokens", "tools"} if api == "chat" else set()
        if body["model"] not in self.current_models:
            self.rejections.append(body["model"])
            return build_error_response(404, code="model_not_found")
        for name in unsupported & body.keys():
            self.rejections.append(name)
            return build_error_response(400, f"Unsupported parameter: '{name}'.", param=name)
        return None


@pytest.fixture
def server(monkeypatch):
    with HostedModelServer() as server:
        for vendor in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{vendor}_BASE_URL", server.url)
            monkeypatch.setenv(f"{vendor}_API_KEY", "test-key")
        yield server


def assert_suite_passes(suite, server):
    report = pr.run(suite).report
    assert (report.gate.verdict, server.rejections) == ("pass", [])
    assert report.usage.generator.calls > 0
    assert report.usage.judge.calls > 0


def test_examples_name_only_current_models():
    current_models = list_current_models()
    named = {
        (path.name, model)
        for pattern in EXAMPLE_PATTERNS
        for path in ROOT.glob(pattern)
        # That page names the models of published data sets, and has no example that calls one.
        if path.name != "benchmarks.md"
        for model in MODEL_NAME.findall(path.read_text(encoding="utf-8"))
    }
    assert named
    assert "gpt-4.1" not in current_models
    assert {(name, model) for name, model in named if model not in current_models} == set()


@pytest.mark.parametrize("readme", ["README.md", "README.zh-CN.md"])
def test_readme_switch_to_hosted_models_works(server, readme):
    text = (ROOT / readme).read_text(encoding="utf-8")
    models = {role: model for model, role in re.findall(r"^model: (\S+) +#.*(generator|judge)", text, re.MULTILINE)}
    assert models.keys() == {"generator", "judge"}
    suite = Path(shutil.copytree(ROOT / "cases" / "support", "support"))
    config = yaml.safe_load((suite / "suite.yaml").read_text(encoding="utf-8"))
    for role, model in models.items():
        # Only the keys that the README names are deleted.
        config[role] = {key: value for key, value in config[role].items() if f"`{key}`" not in text} | {"model": model}
    (suite / "suite.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
    assert_suite_passes(suite, server)


def test_suite_from_init_works(server):
    model = re.search(r"promptreg init .*--model (\S+)", (ROOT / "README.md").read_text(encoding="utf-8"))[1]
    pr.init_suite("suite", model=model, template="judged")
    assert_suite_passes("suite", server)


def test_protocol_example_works(server):
    text = (ROOT / "docs" / "providers.md").read_text(encoding="utf-8").partition("## Protocols")[2]
    example = yaml.safe_load(re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1])
    suite = Path(shutil.copytree(ROOT / "cases" / "support", "support"))
    config = yaml.safe_load((suite / "suite.yaml").read_text(encoding="utf-8"))
    (suite / "suite.yaml").write_text(yaml.safe_dump(config | example), encoding="utf-8")
    assert_suite_passes(suite, server)
    assert {request.path for request in server.received} == {"/v1/responses", "/v1/messages"}
