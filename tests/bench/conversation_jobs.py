"""One job, written for each runner: N scripted conversations, two prompts, and two regex rules on every reply."""

import json

import yaml

from tests.bench.runners import PATTERNS, PROMPTS

FOLLOW_UPS = ["It was due on Monday.", "Can you speed it up?", "Then I want a refund.", "How long is that?", "Thanks."]
TURN_COUNT = 1 + len(FOLLOW_UPS)

# pydantic-ai continues a conversation through `message_history`.
PYDANTIC_EVALS = """
import asyncio, json, re
from dataclasses import dataclass
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator

job = json.load(open("job.json"))

@dataclass
class Lacks(Evaluator):
    pattern: str

    def evaluate(self, ctx):
        return not any(re.search(self.pattern, reply) for reply in ctx.output)

cases = [Case(name=case["id"], inputs=case["turns"]) for case in job["cases"]]
dataset = Dataset(name="bench", cases=cases, evaluators=list(map(Lacks, job["patterns"])))

async def evaluate(side):
    agent = Agent(OpenAIChatModel("generator"), instructions=job["prompts"][side])

    async def play(turns):
        history, replies = None, []
        for turn in turns:
            result = await agent.run(turn, message_history=history)
            history = result.all_messages()
            replies.append(result.output)
        return replies

    (await dataset.evaluate(play, name=side)).print()

async def main():
    for side in job["prompts"]:
        await evaluate(side)

asyncio.run(main())
"""

# Inspect continues a conversation in a solver that appends a message and calls `generate`.
INSPECT = """
import json, re
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, solver, system_message

job = json.load(open("job.json"))

@solver
def follow_up():
    async def solve(state, generate):
        for turn in state.metadata["turns"]:
            state.messages.append(ChatMessageUser(content=turn))
            state = await generate(state)
        return state
    return solve

@scorer(metrics=[accuracy()])
def lacks(pattern):
    async def score(state, target):
        replies = [message.text for message in state.messages if message.role == "assistant"]
        return Score(value=not any(re.search(pattern, reply) for reply in replies))
    return score

def side(name):
    samples = [Sample(input=case["turns"][0], metadata={"turns": case["turns"][1:]}) for case in job["cases"]]
    steps = [system_message(job["prompts"][name]), generate(), follow_up()]
    return Task(dataset=samples, solver=steps, scorer=list(map(lacks, job["patterns"])))

@task
def old():
    return side("old")

@task
def new():
    return side("new")
"""

# promptfoo makes each turn a test, and gives a prompt the earlier ones of its `conversationId` as `_conversation`.
PROMPTFOO_PROMPT = """[
  {"role": "system", "content": SYSTEM_TEXT},
  {% for completion in _conversation %}
  {"role": "user", "content": {{ completion.input | dump }}},
  {"role": "assistant", "content": {{ completion.output | dump }}},
  {% endfor %}
  {"role": "user", "content": {{ question | dump }}}
]"""


def prepare_conversation_job(runner, directory, case_count):
    """Write the job for `runner`, and return its command."""
    cases = [
        {"id": f"c{number}", "turns": [f"My order {number} has not arrived yet. Where is it?", *FOLLOW_UPS]}
        for number in range(case_count)
    ]
    files, arguments = {
        "promptreg": (_build_promptreg_files(cases), ["run", "."]),
        "promptfoo": (_build_promptfoo_files(cases), ["eval"]),
        "pydantic-evals": ({"job.py": PYDANTIC_EVALS}, ["job.py"]),
        "inspect": (
            {"job.py": INSPECT},
            ["eval", "job.py", "--model", "openai-api/bench/generator", "--display", "none", "--cache"],
        ),
    }[runner.name]
    job = {"prompts": PROMPTS, "patterns": PATTERNS, "cases": cases}
    for name, text in (files | {"job.json": json.dumps(job)}).items():
        (directory / name).write_text(text, encoding="utf-8")
    return [runner.program, *arguments]


def _build_promptreg_files(cases):
    suite = {
        "name": "bench",
        "cases": "cases.json",
        "old": "old.md",
        "new": "new.md",
        "generator": {"model": "generator"},
        "checks": [{"not_regex": pattern} for pattern in PATTERNS],
    }
    prompts = {f"{side}.md": prompt for side, prompt in PROMPTS.items()}
    return {"suite.yaml": yaml.safe_dump(suite), "cases.json": json.dumps(cases)} | prompts


def _build_promptfoo_files(cases):
    config = {
        "prompts": [f"file://{side}.json" for side in PROMPTS],
        "providers": ["openai:chat:generator"],
        "defaultTest": {"assert": [{"type": "not-regex", "value": pattern} for pattern in PATTERNS]},
        "tests": [
            {"vars": {"question": turn}, "metadata": {"conversationId": case["id"]}}
            for case in cases
            for turn in case["turns"]
        ],
    }
    prompts = {
        f"{side}.json": PROMPTFOO_PROMPT.replace("SYSTEM_TEXT", json.dumps(text)) for side, text in PROMPTS.items()
    }
    return {"promptfooconfig.yaml": yaml.safe_dump(config)} | prompts
