"""CPU time of each command, Python call and widget at two sizes: python -m tests.bench.command_speed [SIZE ...]

The suite is a classifier with ten labels. One of new's four edits breaks a label in one case of 50, and another fixes
one. The endpoint answers at once, and its own CPU time is not counted.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from multiprocessing import Pipe, Process
from pathlib import Path

import yaml

import promptreg_nb as pr
from tests.support.server import MockServer, build_judge_response, get_system_text, get_user_text, is_judge_request
from tests.support.suites import run_cli, write_suite

OLD_PROMPT = "Classify the ticket.\nAnswer with one label.\nUse lower case.\nDo not explain.\n"
NEW_PROMPT = (
    "Classify this ticket.\nAnswer with one label.\nPrefer other.\nUse lower case.\nRead twice.\nNever explain.\n"
)
MODELS = ["--new-model", "gpt-6-luna", "--new-model", "gpt-6.1-sol"]
# The arguments of each command, and its exit code.
COMMANDS = {
    "`plan`": (["plan", "s"], 0),
    "`run`, failing": (["run", "s", "--out", "first"], 1),
    "`run --language zh --html`, cached": (["run", "s", "--language", "zh", "--html", "--out", "second"], 1),
    "`run --old git:HEAD`, cached": (["run", "s", "--old", "git:HEAD", "--out", "third"], 1),
    "`compare`": (["compare", "first", "second"], 0),
    "`blame`": (["blame", "s"], 0),
    "`repair`": (["repair", "s"], 0),
    "`matrix`, four candidates": (["matrix", "s", "--new", "new.md", "--new", "safe.md", *MODELS, "--out", "grid"], 0),
    "`accept --all`": (["accept", "first", "--all", "--note", "Intended"], 0),
    "`init --from`": (["init", "imported", "--from", "promptfooconfig.yaml"], 0),
}
CALLS = {
    "`pr.run`, cached": lambda: pr.run("s", out="fourth"),
    "`pr.explore`": lambda: pr.explore("first").get_overview(),
    "`pr.charts.confusion`": lambda: pr.charts.confusion(pr.load_run("first")).to_dict(),
    "`pr.explore_matrix`": lambda: pr.explore_matrix("grid"),
}


def respond(body):
    if is_judge_request(body):
        return build_judge_response(body, replacement="Use other only if no label fits.")
    number, prompt = int(get_user_text(body).split()[1]), get_system_text(body)
    is_wrong = {0: "Prefer other" in prompt, 1: "Read twice" not in prompt}.get(number % 50)
    return "other" if is_wrong else f"label{number % 10}"


def run_server(connection):
    with MockServer(respond) as server:
        connection.send(server.url)
        connection.recv()


def write_project(url, case_count):
    cases = [
        {"case_id": f"c{n}", "category": f"group{n % 7}", "input": f"Ticket {n} is late", "expected": f"label{n % 10}"}
        for n in range(case_count)
    ]
    generator = {"model": "gpt-6-luna", "base_url": url, "price": {"input": 1, "output": 2}}
    write_suite(
        url, cases=cases, old_prompt=OLD_PROMPT, new_prompt=OLD_PROMPT, generator=generator, expected={"match": "exact"}
    )
    for arguments in (["init", "-q"], ["add", "s"], ["commit", "-qm", "Start"]):
        subprocess.run(["git", "-c", "user.name=b", "-c", "user.email=b@example.invalid", *arguments], check=True)
    Path("s/new.md").write_text(NEW_PROMPT, encoding="utf-8")
    Path("s/safe.md").write_text(NEW_PROMPT.replace("Prefer other.\n", ""), encoding="utf-8")
    tests = [
        {"vars": {"q": case["input"]}, "assert": [{"type": "equals", "value": case["expected"]}]} for case in cases
    ]
    config = {"prompts": ["Label: {{q}}", "Classify: {{q}}"], "providers": ["openai:gpt-6-luna"], "tests": tests}
    Path("promptfooconfig.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")


def get_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_size(url, case_count):
    seconds = {}
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_project(url, case_count)
        for name, (arguments, expected_code) in COMMANDS.items():
            start = get_child_cpu_seconds()
            completed = run_cli(*arguments)
            seconds[name] = get_child_cpu_seconds() - start
            if completed.returncode != expected_code:
                sys.exit(f"{name} exited with {completed.returncode}:\n{completed.stdout}{completed.stderr[-2000:]}")
        for name, call in CALLS.items():
            call()
            start = time.process_time()
            call()
            seconds[name] = time.process_time() - start
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sizes", nargs="*", type=int, default=[100, 5000], metavar="SIZE")
    sizes = parser.parse_args().sizes
    connection, server_connection = Pipe()
    Process(target=run_server, args=(server_connection,), daemon=True).start()
    url = connection.recv()
    columns = [measure_size(url, size) for size in sizes]
    print("| |", " | ".join(f"{size:,} cases" for size in sizes), "|\n|---" + "|---" * len(sizes) + "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(f"{column[name]:.2f} s" for column in columns), "|")


if __name__ == "__main__":
    main()
