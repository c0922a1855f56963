"""Loading 100,000 cases, and importing as many logs: python -m tests.bench.cases_speed"""

import random
import tempfile
import time
from pathlib import Path

from promptreg_nb.api.cases import import_cases
from promptreg_nb.curation.similarity import group_near_duplicates
from promptreg_nb.formats.rows import write_rows
from promptreg_nb.suite.cases.parser import load_cases
from promptreg_nb.suite.cases.serializer import compute_dataset_version

rng = random.Random(0)
WORDS = [rng.randbytes(3).hex() for _ in range(2000)] + ["订单", "退款", "怎么办"] * 100
ROWS = [
    {
        "case_id": f"c{index}",
        "category": f"topic {index % 20}",
        "input": " ".join(rng.choices(WORDS, k=16)),
        "must_include": ["refund", f"ORD-{index}"],
        "checks": [{"max_words": 120}],
        "critical": index % 50 == 0,
        "customer": "Ann",
    }
    for index in range(100_000)
]


def measure_call(name, function, *arguments, **options):
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    result = function(*arguments, **options)
    print(
        f"{name}: {time.perf_counter() - wall_start:.2f} s, {time.process_time() - cpu_start:.2f} s of CPU", flush=True
    )
    return result


with tempfile.TemporaryDirectory() as directory:
    for suffix in ("jsonl", "csv"):
        write_rows(path := Path(directory, f"cases.{suffix}"), ROWS)
        cases = measure_call(f"load {suffix}", load_cases, [path])
        assert len(cases) == len(ROWS)
    measure_call("dataset_version", compute_dataset_version, cases)
    measure_call("near duplicates", group_near_duplicates, [case.input for case in cases])
    write_rows(
        path := Path(directory, "logs.jsonl"),
        [{"messages": [{"role": "user", "content": row["input"]}]} for row in ROWS],
    )
    measure_call("import logs, sample 200", import_cases, path, Path(directory, "out.jsonl"), sample=200)
