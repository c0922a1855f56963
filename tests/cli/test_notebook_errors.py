"""Errors in a notebook that papermill executes directly."""

import nbformat
import papermill
import pytest

import promptreg_nb as pr
from tests import ROOT
from tests.support.server import MockServer, build_error_response, echo_and_approve
from tests.support.suites import write_suite


@pytest.fixture
def server():
    def build_response(body):
        return (
            build_error_response(404, "No such model", code="model_not_found")
            if body["model"] == "nope"
            else echo_and_approve(body)
        )

    with MockServer(build_response) as server:
        write_suite(server.url, judged=True)
        yield server


def test_unknown_judge_model_in_calibrate_notebook_gives_one_message(server):
    pr.run("s")
    with pytest.raises(papermill.PapermillExecutionError):
        papermill.execute_notebook(ROOT / "notebooks/calibrate.ipynb", "done.ipynb", {"others": ["nope"]})
    outputs = [output for cell in nbformat.read("done.ipynb", 4).cells for output in cell.get("outputs", [])]
    assert "Traceback" not in str(outputs)
    ((message,),) = [output.traceback for output in outputs if output.output_type == "error"]
    assert 'does not serve the model "nope"' in message


def test_misspelled_papermill_parameter_is_refused(server):
    with pytest.raises(papermill.PapermillExecutionError, match='Did you mean "require_pass"'):
        papermill.execute_notebook(ROOT / "notebooks/run.ipynb", "done.ipynb", {"suite": "s", "require_pas": True})
    assert server.requests == []


def test_require_pass_refuses_filtered_case_table(server):
    notebook = nbformat.read(ROOT / "notebooks/run.ipynb", 4)
    next(cell for cell in notebook.cells if cell.id == "cases").source += "\ncase_table = case_table.head(1)"
    nbformat.write(notebook, "edited.ipynb")
    with pytest.raises(papermill.PapermillExecutionError, match="1 of 3 selected cases"):
        papermill.execute_notebook("edited.ipynb", "done.ipynb", {"suite": "s", "require_pass": True})
