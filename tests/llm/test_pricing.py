"""Call costs, estimates and budget reservations."""

import pytest

from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.errors import InputError
from promptreg_nb.llm.pricing import TokenUsage, find_pricing
from tests.support.llm_requests import PRICE, build_generator_requests, open_client, respond_in_sequence, send_requests
from tests.support.server import MockReply, MockServer, RawResponse, build_completion


@pytest.mark.parametrize(
    ("settings", "usage", "cost"),
    [
        ({"model": "gpt-6-luna"}, (1000, 100), 0.00015),
        ({"model": "gpt-6-luna", "price": {"input": 1, "output": 10}}, (1000, 100), 0.002),
        ({"model": "gpt-6-luna"}, None, None),
        ({"model": "nobody-knows"}, (1000, 100), None),
    ],
)
def test_cost_uses_configured_then_published_price_else_is_none(settings, usage, cost):
    with MockServer(lambda body: MockReply("fine", usage=usage)) as server:
        [response], client = send_requests(build_generator_requests(server.url, **settings))
    assert response.cost == client.usage.generator.cost == pytest.approx(cost)


def test_cost_discounts_cached_input_and_bills_reasoning_as_output():
    usage = {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 15}
    usage["prompt_tokens_details"] = {"cached_tokens": 8}
    with MockServer(lambda body: RawResponse(200, build_completion(body, "fine") | {"usage": usage})) as server:
        [response], _ = send_requests(
            build_generator_requests(server.url, price={"input": 1e6, "cached_input": 1e5, "output": 1e7})
        )
    assert response.cost == pytest.approx(2 + 0.8 + 50)


def test_local_model_is_free():
    assert find_pricing(ModelSettings(model="local:some/model")).compute_cost(TokenUsage(1000, 1000)) == 0


def test_estimate_bounds_cost_of_uncached_requests():
    with MockServer(lambda body: MockReply("fine", usage=(1, 30))) as server, open_client() as client:
        requests = build_generator_requests(server.url, 5, price=PRICE, params={"max_tokens": 50})
        client.send_requests(requests[:2], "Sending")
        estimate = client.estimate_cost(requests + requests)
        assert client.estimate_cost(build_generator_requests(server.url)).cost_high is None
    assert (estimate.calls, estimate.reused, len(server.requests)) == (3, 2, 2)
    assert estimate.cost_low < 90 < estimate.cost_high == 150


@pytest.mark.parametrize("params", [{"max_tokens": 100}, {"max_completion_tokens": 100}])
def test_concurrent_calls_use_budget_without_exceeding_it(params):
    with MockServer(lambda body: MockReply("fine", usage=(1, 100), delay=0.02)) as server:
        responses, client = send_requests(
            build_generator_requests(server.url, 100, price=PRICE, params=params), max_cost=2050
        )
    assert 1900 <= client.usage.generator.cost == 100 * len(server.requests) <= 2050
    assert sum("--max-cost" in (response.error or "") for response in responses) == 100 - len(server.requests)
    assert "budget of $2050" in client.notes[0]


def test_short_first_reply_does_not_cause_overspending():
    with MockServer(
        respond_in_sequence(MockReply("Yes", usage=(1, 5)), MockReply("An essay", usage=(1, 800), delay=0.02))
    ) as server:
        _, client = send_requests(
            build_generator_requests(server.url, 200, price=PRICE, params={"max_tokens": 1000}), max_cost=20_000
        )
    assert 18_000 <= client.usage.generator.cost <= 20_000


def test_response_without_usage_is_charged_max_cost():
    with MockServer(lambda body: MockReply("fine", usage=None)) as server:
        send_requests(build_generator_requests(server.url, 9, price=PRICE, params={"max_tokens": 10}), max_cost=35)
    assert len(server.requests) == 3


def test_zero_budget_allows_only_cached_responses():
    with MockServer() as server:
        send_requests(build_generator_requests(server.url))
        responses, _ = send_requests(build_generator_requests(server.url, 2, price=PRICE), max_cost=0)
    assert ([response.error is None for response in responses], len(server.requests)) == ([True, False], 1)
    assert responses[0].cost == responses[0].output_tokens


def test_max_cost_requires_known_price():
    with MockServer() as server, pytest.raises(InputError, match=r'price of "m".*price: \{input'):
        send_requests(build_generator_requests(server.url), max_cost=1)
    assert not server.requests
