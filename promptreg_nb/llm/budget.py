"""Usage accounting by role, and enforcement of `--max-cost`."""

import asyncio
from collections import deque
from dataclasses import dataclass
from typing import get_args

from promptreg_nb.domain.report import Usage
from promptreg_nb.domain.settings import JudgeSettings, ModelSettings, SimulatorSettings
from promptreg_nb.errors import InputError
from promptreg_nb.llm.pricing import (
    BATCH_PRICE_FACTOR,
    Pricing,
    TokenUsage,
    compute_max_cost,
    find_pricing,
    get_max_output_tokens,
    get_service_tier,
    get_token_limit,
)
from promptreg_nb.llm.protocols.base import Completion
from promptreg_nb.llm.types import ModelRequest, Role
from promptreg_nb.utils.i18n import translate_lazy


@dataclass(slots=True)
class Reservation:
    """The budget that is reserved for one attempt."""

    request: ModelRequest
    amount: float = 0.0
    # True from sending until the cost is known, or known to be zero. If it is still true on release, `amount` is spent.
    may_be_billed: bool = False


class BudgetTracker:
    """Records each role's usage, and reserves each attempt's maximum cost before it is sent."""

    def __init__(self, max_cost: float | None) -> None:
        self.max_cost = max_cost
        self.usage_by_role: dict[Role, Usage] = {role: Usage() for role in get_args(Role)}
        self.notes: list[str] = []
        self.is_exhausted = False
        self._spent_cost = 0.0
        # The budget that is reserved for calls in flight, and the number of those calls.
        self._reserved_cost, self._reservation_count = 0.0, 0
        # The highest cost of one call to each model, which exceeds its bound if the server ignores the token limit.
        self._max_observed_costs: dict[tuple[Role, str | None], float] = {}
        self._waiters: deque[asyncio.Future[None]] = deque()
        self._pricing_cache: dict[int, tuple[ModelSettings, Pricing | None]] = {}

    def add_note(self, message: str) -> None:
        """Add `message` to the report's notes, once."""
        if message not in self.notes:
            self.notes.append(message)

    def get_usage(self, role: Role) -> Usage:
        return self.usage_by_role[role]

    def get_pricing(self, settings: ModelSettings) -> Pricing | None:
        if id(settings) not in self._pricing_cache:
            # Holding a reference prevents another object from reusing this id.
            self._pricing_cache[id(settings)] = (settings, find_pricing(settings))
        return self._pricing_cache[id(settings)][1]

    def validate_pricing(self, settings: ModelSettings) -> None:
        """Raise InputError if `max_cost` is set and the cost of a call with `settings` cannot be bounded."""
        # Prices are loaded even without a budget, so that loading them adds to no call's latency.
        pricing = self.get_pricing(settings)
        if pricing and self.max_cost:
            self._validate_token_limit(settings, pricing, self.max_cost)
        if pricing is None and self.max_cost is not None:
            raise InputError(
                f'--max-cost needs the price of "{settings.model}", which is not published. Beside its "model" in '
                "suite.yaml, write price: {input: 0.4, output: 1.6}, in US dollars per million tokens."
            )

    async def reserve_budget(self, request: ModelRequest, *, use_batch: bool = False) -> Reservation | None:
        """Reserve the maximum cost of `request`, waiting for calls in flight to finish. Return None if over budget."""
        if self._get_capped_pricing(request) is None:
            return Reservation(request)
        try:
            while (
                reservation := self.try_reserve_budget(request, use_batch=use_batch)
            ) is None and self._reservation_count:
                self._waiters.append(waiter := asyncio.get_running_loop().create_future())
                await waiter
        finally:
            self._wake_next_waiter()
        return reservation

    def try_reserve_budget(self, request: ModelRequest, *, use_batch: bool = False) -> Reservation | None:
        """Reserve the maximum cost of `request` without waiting. Return None if that is not possible now."""
        pricing = self._get_capped_pricing(request)
        if pricing is None or self.max_cost is None:
            return Reservation(request)
        observed_cost = self._max_observed_costs.get((request.role, request.settings.model))
        if self._reservation_count and observed_cost is None and not use_batch:
            # Until a response shows whether the server honours the token limit, calls are sent one at a time.
            return None
        amount = (BATCH_PRICE_FACTOR if use_batch else 1) * max(
            compute_max_cost(request, pricing), observed_cost or 0.0
        )
        # A budget of zero needs no token limit, so `amount` may then be no bound.
        if not self.max_cost or self._spent_cost + self._reserved_cost + amount > self.max_cost:
            return None
        self._reserved_cost += amount
        self._reservation_count += amount > 0
        return Reservation(request, amount)

    def release_reservation(self, reservation: Reservation) -> None:
        """End a reservation. An attempt that may have been billed, and was not charged, counts at its upper bound."""
        amount, reservation.amount = reservation.amount, 0.0
        if reservation.may_be_billed:
            reservation.may_be_billed = False
            self._charge_unmetered(reservation.request, amount)
        if amount:
            self._reserved_cost -= amount
            self._reservation_count -= 1
            self._wake_next_waiter()

    def record_exhaustion(self, request: ModelRequest) -> str:
        """Record that the budget is exhausted, and return the error message for the unsent `request`."""
        self.is_exhausted = True
        self.add_note(
            translate_lazy(
                t"The budget of ${self.max_cost:g} (--max-cost) ran out, so some calls were not made. "
                t"The responses so far are cached: run again to continue."
            )
        )
        if self.max_cost and not get_token_limit(request.settings):
            self.add_note(
                translate_lazy(
                    t'Each call to "{request.settings.model}" reserves the cost of its maximum output. '
                    t"Set max_completion_tokens or max_tokens in {request.role}.params to use more of the budget."
                )
            )
        return translate_lazy(t"not sent: the budget of ${self.max_cost:g} (--max-cost) ran out")

    def charge_completion(self, reservation: Reservation, completion: Completion, *, use_batch: bool = False) -> None:
        """Set the cost of the response in `completion`, and add it to its role's usage."""
        request = reservation.request
        response, pricing = completion.response, self.get_pricing(request.settings)
        price_factor = BATCH_PRICE_FACTOR if use_batch else 1
        input_tokens, output_tokens = response.input_tokens, response.output_tokens
        usage = self.get_usage(request.role)
        usage.calls += 1
        if input_tokens is None or output_tokens is None:
            usage.tokens = None
            response.cost = 0.0 if pricing and pricing.is_free else None
        else:
            usage.tokens = None if usage.tokens is None else usage.tokens + input_tokens + output_tokens
            # `price_factor` already includes the batch discount, and a batch has no other tier.
            tier = None if use_batch else completion.service_tier or get_service_tier(request.settings)
            tokens = TokenUsage(
                input_tokens, output_tokens, completion.cached_tokens, completion.cache_write_tokens, tier
            )
            response.cost = price_factor * pricing.compute_cost(tokens) if pricing else None
        usage.cost = None if usage.cost is None or response.cost is None else usage.cost + response.cost
        if pricing and pricing.assumed_from:
            self.add_note(
                translate_lazy(
                    t'The cost of "{request.settings.model}" assumes the list price of {pricing.assumed_from}. '
                    t'If its endpoint charges another, set "price".'
                )
            )
        # Some gateways report zero tokens for a reply that they did not count.
        is_metered = completion.is_metered and response.cost is not None and bool(input_tokens or output_tokens)
        reservation.may_be_billed = not is_metered
        self._spent_cost += response.cost or 0.0
        model = (request.role, request.settings.model)
        self._max_observed_costs[model] = max(
            self._max_observed_costs.get(model, 0.0), (response.cost or 0.0) / price_factor
        )

    def _charge_unmetered(self, request: ModelRequest, amount: float) -> None:
        pricing, usage = self.get_pricing(request.settings), self.get_usage(request.role)
        if pricing is None or pricing.is_free:
            return
        self._spent_cost += amount
        if usage.cost is not None:
            usage.cost += amount
            treatment = translate_lazy("counts each at its maximum") if amount else translate_lazy("leaves them out")
            self.add_note(
                translate_lazy(
                    t'Some attempts at "{request.settings.model}" ended without token usage and may have been billed. '
                    t"The cost {treatment}."
                )
            )

    def _validate_token_limit(self, settings: ModelSettings, pricing: Pricing, max_cost: float) -> None:
        """Raise InputError if, without a token limit, `max_cost` could not cover even one call."""
        if get_token_limit(settings) or not pricing.compute_cost(TokenUsage(0, 1)):
            return
        if (max_tokens := get_max_output_tokens(settings)) is None:
            problem = "its maximum output is not published"
        elif (cost := pricing.compute_cost(TokenUsage(0, max_tokens))) > max_cost:
            problem = f"one response of {max_tokens:,} tokens, its context window, would cost ${cost:,.2f}"
        else:
            return
        role = {JudgeSettings: "judge", SimulatorSettings: "simulator"}.get(type(settings), "generator")
        raise InputError(
            f'--max-cost {max_cost:g} needs a token limit for "{settings.model}": {problem}. '
            f"Set max_completion_tokens, or max_tokens if the server uses that name, in {role}.params."
        )

    def _wake_next_waiter(self) -> None:
        """Wake one waiter, which wakes the next, so that one response does not reprice every waiting call at once."""
        while self._waiters:
            if not (waiter := self._waiters.popleft()).done():
                waiter.set_result(None)
                return

    def _get_capped_pricing(self, request: ModelRequest) -> Pricing | None:
        """Return the pricing of `request`, or None if the budget does not apply to it."""
        pricing = None if self.max_cost is None else self.get_pricing(request.settings)
        return None if pricing is None or pricing.is_free else pricing
