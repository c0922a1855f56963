"""Reasons as data, and their English text."""

import pytest
from pydantic import TypeAdapter

from promptreg_nb.domain.comparison import GateResult
from promptreg_nb.domain.reason import Reason
from promptreg_nb.gate.reason_text import format_reason
from tests.support.gate_simulation import BAD, ERROR, GOOD, build_sample, simulate_gate

LEAK = build_sample(veto="leak")
CODEC = TypeAdapter(GateResult)


def test_reason_holds_values_and_addenda():
    gate = simulate_gate([GOOD, LEAK] + [GOOD] * 38, [BAD, LEAK] + [GOOD] * 38).comparison.gate

    changes = [{"case_id": "c0", "rule": "cites"}]
    addendum = Reason("shared_vetoes", {"rules": ["leak"]})
    assert gate.reason_data == [Reason("confirmed_regressions", {"changes": changes}, (addendum,))]
    assert gate.reasons == ["1 confirmed regression: c0 (cites). Both sides hit leak."]


@pytest.mark.parametrize("options", [{}, {"confirm": 0}, {"fail_on": []}, {"critical": ["c0"]}])
@pytest.mark.parametrize("new", [GOOD, BAD, ERROR, LEAK])
def test_stored_reason_data_reproduces_text(new, options):
    gate = simulate_gate([GOOD] * 10, [new] * 10, **options).comparison.gate

    loaded = CODEC.validate_json(CODEC.dump_json(gate))

    assert loaded == gate
    assert list(map(format_reason, loaded.reason_data)) == gate.reasons


def test_result_without_reason_data_loads():
    assert CODEC.validate_json('{"verdict": "pass", "reasons": ["Fine."]}').reason_data == []
