"""One job, written for each runner: N cases, two prompts, two regex rules, and one judge call a reply."""

import csv
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

PROMPTS = {
    "old": "You answer the customers of a web shop. Be brief, and say what happens next.",
    "new": "You answer the customers of a web shop. Be brief and warm, and say what happens next.",
}
PATTERNS = ["as an AI", "guarantee[ds]?"]
CRITERION = "The reply is polite and answers the question."

PYDANTIC_EVALS = """
import asyncio, csv, json, re
from dataclasses import dataclass
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator, LLMJudge

job = json.load(open("job.json"))

@dataclass
class Lacks(Evaluator):
    pattern: str

    def evaluate(self, ctx):
        return re.search(self.pattern, ctx.output) is None

judge = LLMJudge(rubric=job["criterion"], model=OpenAIChatModel("judge-pydantic-evals"))
cases = [Case(name=row["id"], inputs=row["question"]) for row in csv.DictReader(open("cases.csv"))]
dataset = Dataset(name="bench", cases=cases, evaluators=[*map(Lacks, job["patterns"]), judge])

async def evaluate(side):
    agent = Agent(OpenAIChatModel("generator"), instructions=job["prompts"][side])

    async def answer(question):
        return (await agent.run(question)).output

    (await dataset.evaluate(answer, name=side, max_concurrency=job["concurrency"])).print()

async def main():
    for side in job["prompts"]:
        await evaluate(side)

asyncio.run(main())
"""

INSPECT = """
import csv, json, re
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, model_graded_qa, scorer
from inspect_ai.solver import generate, system_message

job = json.load(open("job.json"))
# The default template differs on every call, which would defeat Inspect's own cache.
TEMPLATE = "{question}\\n{answer}\\n{criterion}\\n{instructions}"

@scorer(metrics=[accuracy()])
def lacks(pattern):
    async def score(state, target):
        return Score(value=re.search(pattern, state.output.completion) is None)
    return score

def side(name):
    samples = [Sample(input=row["question"], target=job["criterion"]) for row in csv.DictReader(open("cases.csv"))]
    judge = model_graded_qa(template=TEMPLATE, model="openai-api/bench/judge-inspect")
    steps = [system_message(job["prompts"][name]), generate()]
    return Task(dataset=samples, solver=steps, scorer=[*map(lacks, job["patterns"]), judge])

@task
def old():
    return side("old")

@task
def new():
    return side("new")
"""


@dataclass
class Runner:
    """A tool under test. `peers` is the directory in which the peers are installed."""

    name: str
    peers: Path

    @property
    def program(self):
        return {
            "promptreg": Path(sys.executable).with_name("promptreg"),
            "promptfoo": self.peers / "promptfoo/node_modules/.bin/promptfoo",
            "pydantic-evals": self.peers / "pydantic-evals/bin/python",
            "inspect": self.peers / "inspect/bin/inspect",
        }[self.name]

    def build_environment(self, directory, url):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("OPENAI_", "GITHUB_"))}
        inherited.pop("PYTHONDONTWRITEBYTECODE", None)
        disabled_features = {
            f"PROMPTFOO_DISABLE_{part}": "1" for part in ("TELEMETRY", "UPDATE", "REMOTE_GENERATION", "SHARING")
        }
        endpoints = {f"{name}_BASE_URL": url for name in ("OPENAI", "BENCH")}
        keys = {f"{name}_API_KEY": "none" for name in ("OPENAI", "BENCH")}
        paths = {
            "PATH": f"{self.peers / 'node/bin'}{os.pathsep}{os.environ['PATH']}",
            "PROMPTFOO_CONFIG_DIR": str(directory / "promptfoo"),
            "INSPECT_CACHE_DIR": str(directory / "cache"),
        }
        return inherited | disabled_features | endpoints | keys | paths

    def prepare_job(self, directory, cases, concurrency):
        """Write the job, and return the command. With no `concurrency`, the runner uses its default."""
        with (directory / "cases.csv").open("w", encoding="utf-8", newline="") as file:
            rows = (
                (f"c{n}", f"My order {n} has not arrived yet. Where is it, and what can I do?") for n in range(cases)
            )
            csv.writer(file).writerows([("id", "question"), *rows])
        job = {"prompts": PROMPTS, "patterns": PATTERNS, "criterion": CRITERION, "concurrency": concurrency}
        files, arguments, flag = {
            "promptreg": (_build_promptreg_files(), ["run", "."], "--concurrency"),
            "promptfoo": (_build_promptfoo_files(), ["eval"], "--max-concurrency"),
            "pydantic-evals": ({"job.py": PYDANTIC_EVALS}, ["job.py"], None),
            "inspect": (
                {"job.py": INSPECT},
                ["eval", "job.py", "--model", "openai-api/bench/generator", "--display", "none", "--cache"],
                "--max-connections",
            ),
        }[self.name]
        for name, text in (files | {"job.json": json.dumps(job)}).items():
            (directory / name).write_text(text, encoding="utf-8")
        return [self.program, *arguments, *([flag, str(concurrency)] if flag and concurrency else [])]


def _build_promptreg_files():
    suite = {
        "name": "bench",
        "cases": "cases.csv",
        "old": "old.md",
        "new": "new.md",
        "generator": {"model": "generator"},
        "judge": {"model": "judge-promptreg"},
        "checks": [{"not_regex": pattern} for pattern in PATTERNS],
        "rubric": {"dimensions": [{"id": "quality", "description": CRITERION}]},
    }
    return {"suite.yaml": yaml.safe_dump(suite)} | {f"{side}.md": prompt for side, prompt in PROMPTS.items()}


def _build_promptfoo_files():
    asserts = [{"type": "not-regex", "value": pattern} for pattern in PATTERNS]
    config = {
        "prompts": [f"file://{side}.json" for side in PROMPTS],
        "providers": ["openai:chat:generator"],
        "tests": "file://cases.csv",
        "defaultTest": {
            "assert": [*asserts, {"type": "llm-rubric", "value": CRITERION, "provider": "openai:chat:judge-promptfoo"}]
        },
    }
    question = {"role": "user", "content": "{{question}}"}
    chats = {
        f"{side}.json": json.dumps([{"role": "system", "content": text}, question]) for side, text in PROMPTS.items()
    }
    return {"promptfooconfig.yaml": yaml.safe_dump(config)} | chats
