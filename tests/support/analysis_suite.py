"""A small customer-support suite on the mock server, for the tests of blame and ablation."""

from promptreg_nb.utils.progress import NullProgress
from tests.support import suites
from tests.support.server import build_judge_response, get_system_text, get_user_text, is_judge_request

NO_PROGRESS = {"progress": NullProgress()}
WARMTH_RUBRIC = {"dimensions": [{"id": "warmth", "description": "Sounds kind."}]}
PRICED_GENERATOR = {"price": {"input": 100, "output": 100}, "params": {"max_tokens": 5}}


def write_analysis_suite(server, old, new, *, cases=8, case_fields=None, generator=None, **settings):
    """Write cases c0, c1... with inputs q0, q1... A reply that contains BAD fails the suite's only check."""
    return suites.write_suite(
        server.url,
        cases=[
            {"id": f"c{index}", "input": f"q{index}", **(case_fields or {}).get(index, {})} for index in range(cases)
        ],
        old_prompt=old,
        new_prompt=new,
        judged="rubric" in settings,
        generator={"model": "writer", "base_url": server.url, **(generator or {})},
        checks=[{"not_contains": "BAD"}],
        **settings,
    )


def create_responder(build_reply):
    """Reply with `build_reply(prompt, case_index)`. The judge scores a COLD reply 1, and vetoes a RUDE one."""

    def respond_to_request(body):
        if is_judge_request(body):
            judge_input = get_user_text(body)
            return build_judge_response(
                body, score=1 if "COLD" in judge_input else 5, violated="RUDE" in judge_input or (), evidence="RUDE"
            )
        return build_reply(get_system_text(body), int(get_user_text(body)[1:]))

    return respond_to_request
