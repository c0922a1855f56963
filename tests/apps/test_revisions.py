"""A `git:` side runs the code of its revision, and cached replies follow the files that an app reads."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from promptreg_nb.errors import InputError
from promptreg_nb.gate.critical_cases import CRITICAL_SAMPLE_COUNT
from promptreg_nb.llm.cache.store import ResponseStore
from promptreg_nb.llm.types import ModelResponse
from promptreg_nb.utils.hashing import compute_digest
from tests.support.apps import write_source
from tests.support.dask_cluster import start_loopback_cluster
from tests.support.git_projects import commit_all, get_samples, run_suite
from tests.support.suites import write_jsonl, write_suite

IMPORTING_APP = "import policy\ndef reply(case): return policy.TEXT"
EDITABLE_FINDER = """
    import sys
    from importlib.util import spec_from_file_location
    class Finder:
        @staticmethod
        def find_spec(name, path=None, target=None):
            return spec_from_file_location(name, {file!r}) if name == "policy" else None
    sys.meta_path.append(Finder)
"""


def write_app_suite(source, **settings):
    cases = [{"case_id": "a", "input": "Can I return it?", "critical": True, "must_include": ["allowed"]}]
    new = {"python": "app.py:reply"} | settings
    write_suite("", cases=cases, generator=None, old={"replies": "old.jsonl"}, new=new)
    write_jsonl("s/old.jsonl", [{"case_id": "a", "reply": "allowed"}])
    write_source(".gitignore", "outputs/\nsite-packages/\nindex/\n")
    write_source("s/app.py", source)


def run_after_edit(file, **options):
    """Commit `file` with a passing text, break it in the working tree, and compare the two."""
    write_source(file, "TEXT = 'allowed'")
    commit_all()
    write_source(file, "TEXT = 'forbidden'")
    return run_suite(old="git:HEAD", **options)


def assert_sides_differ(run):
    [old], [new] = get_samples(run, "old"), get_samples(run, "new")
    assert (old.error, new.error) == (None, None)
    assert ("allowed" in old.reply, "forbidden" in new.reply, run.verdict) == (True, True, "fail")


def test_old_app_imports_working_directory_of_revision():
    write_app_suite(IMPORTING_APP)
    assert_sides_differ(run_after_edit("policy.py"))


def test_old_app_imports_python_path_of_revision(monkeypatch):
    write_app_suite(IMPORTING_APP)
    monkeypatch.setattr(sys, "path", [*sys.path, str(Path("src").absolute())])
    assert_sides_differ(run_after_edit("src/policy/__init__.py"))


def test_old_app_bypasses_editable_install(monkeypatch):
    write_app_suite("import editable_finder\n" + IMPORTING_APP)
    write_source("site-packages/editable_finder.py", EDITABLE_FINDER.format(file=str(Path("src/policy.py").absolute())))
    monkeypatch.syspath_prepend("site-packages")
    monkeypatch.setattr(sys, "path", [str(Path(entry).absolute()) for entry in sys.path])
    assert_sides_differ(run_after_edit("src/policy.py"))


def test_old_app_bypasses_installed_copy_of_project(monkeypatch):
    write_app_suite(IMPORTING_APP)
    write_source("site-packages/policy.py", "TEXT = 'forbidden'")
    write_source("site-packages/shop-1.dist-info/RECORD", "policy.py,,\n")
    write_source(
        "site-packages/shop-1.dist-info/direct_url.json", json.dumps({"url": Path.cwd().as_uri(), "dir_info": {}})
    )
    monkeypatch.setattr(sys, "path", [*sys.path, str(Path("site-packages").absolute())])
    assert_sides_differ(run_after_edit("src/policy.py"))


@pytest.mark.parametrize("path", ["'data/policy.txt'", "os.environ['POLICY_FILE']"])
def test_old_app_reads_data_file_of_revision_and_ignored_files(path, monkeypatch):
    write_app_suite(f"import os\ndef reply(case): return open({path}).read() + open('index/size').read()")
    write_source("index/size", "12")
    write_source(".gitattributes", "data export-ignore\n")
    monkeypatch.setenv("POLICY_FILE", str(Path("data/policy.txt").absolute()))
    assert_sides_differ(run_after_edit("data/policy.txt"))


def test_old_app_reads_submodule_of_revision():
    write_app_suite("def reply(case): return open('prompts/policy.txt').read()")
    write_source("prompts/policy.txt", "allowed")
    commit_all("prompts")
    commit_all()
    write_source("prompts/policy.txt", "forbidden")
    assert_sides_differ(run_suite(old="git:HEAD"))


def test_old_app_reading_changed_file_by_absolute_path_is_an_error():
    write_app_suite(f"def reply(case): return open({str(Path('policy.txt').absolute())!r}).read()")
    run = run_after_edit("policy.txt")
    assert run.verdict != "pass"
    assert "from the working tree" in get_samples(run, "old")[0].error


def test_old_app_runs_inside_revision_on_dask():
    write_app_suite(IMPORTING_APP)
    with start_loopback_cluster(1) as cluster:
        assert_sides_differ(run_after_edit("policy.py", dask=cluster.scheduler_address))


@pytest.mark.parametrize(
    ("source", "file"),
    [
        (IMPORTING_APP, "policy.py"),
        ("def reply(case):\n    import policy\n    return policy.TEXT", "s/policy.py"),
        ("def reply(case): return open('policy.txt').read()", "policy.txt"),
    ],
    ids=["import", "import in call", "data file"],
)
def test_cached_reply_is_reused_only_while_dependency_is_unchanged(source, file):
    write_app_suite(source, version="1")
    results = []
    for text in ("allowed", "allowed", "forbidden", "allowed"):
        write_source(file, f"TEXT = {text!r}")
        run = run_suite()
        results.append((run.verdict, run.report.usage.generator.calls > 0))
    assert results == [("pass", True), ("pass", False), ("fail", True), ("pass", False)]


def test_ignored_and_written_files_do_not_invalidate_cache():
    source = (
        "def reply(case):\n    open('log', 'a').write('x')\n    return open('index/text').read() + open('log').read()"
    )
    write_app_suite(source, version="1")
    commit_all()
    write_source("index/text", "allowed")
    run_suite()
    write_source("index/text", "allowed, rebuilt")
    write_source("log", "rotated")
    assert run_suite().report.usage.generator.calls == 0


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import json, yaml\ndef reply(case): return 'allowed, live'", "allowed, cached"),
        (IMPORTING_APP, "allowed, live"),
        ("def reply(case): return __import__('policy').TEXT", "allowed, live"),
    ],
    ids=["libraries only", "user module", "dynamic import"],
)
def test_entry_without_manifest_is_reused_only_for_self_contained_app(source, expected):
    write_app_suite(source, version="1")
    write_source("policy.py", "TEXT = 'allowed, live'")
    question_hash = compute_digest(["Can I return it?", None, {}])[:16]
    store = ResponseStore(Path("outputs/store.sqlite"))
    store.add_response(
        compute_digest([compute_digest(["s/app.py", "reply", source, ["1"]]), "a", question_hash, "0"]),
        ModelResponse("allowed, cached"),
    )
    store.close()
    assert get_samples(run_suite(), "new")[0].reply == expected


def test_dask_worker_with_stale_module_is_refused(monkeypatch):
    write_app_suite(IMPORTING_APP)
    write_source("src/policy.py", "TEXT = 'allowed'")
    # The edit lands after the worker's import, which leaves the worker with another version than the client's.
    write_source("s/app.py", IMPORTING_APP + "\nimport os\nos.system('echo TEXT = 1 > src/policy.py')")
    monkeypatch.setattr(sys, "path", [*sys.path, str(Path("src").absolute())])
    with start_loopback_cluster(1) as cluster, pytest.raises(InputError, match=r"policy\.py differs on a Dask worker"):
        run_suite(dask=cluster.scheduler_address)


def test_concurrent_runs_call_versioned_app_once():
    source = "import time\ndef reply(case):\n    open('calls', 'a').write('x')\n    time.sleep(1)\n    return 'allowed'"
    write_app_suite(source, version="1")
    with ThreadPoolExecutor(2) as executor:
        verdicts = [run.verdict for run in executor.map(run_suite, ["s", "s"])]
    assert (verdicts, Path("calls").read_text()) == (["pass", "pass"], "x" * CRITICAL_SAMPLE_COUNT)
