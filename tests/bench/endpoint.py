"""The simulated endpoint of the runner benchmark: python -m tests.bench.endpoint prints its port, then serves.

POST /reset with {"latency": mean seconds, "capacity": calls in flight} starts a measurement, and GET /stats reads it.
"""

import asyncio
import json
import random
import socket
import time
import zlib
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.server import MockReply, build_completion, build_judge_response, get_all_text

SIGMA = 0.6
VERDICT = {"reason": "The reply answers the question politely.", "pass": True, "score": 1.0}


@dataclass
class Stats:
    calls: int = 0
    refused: int = 0
    # Seconds that answered calls took, summed.
    work: float = 0
    first: float | None = None
    last: float = 0


@dataclass
class Simulation:
    latency: float = 0
    capacity: int | None = None
    in_flight: int = 0
    stats: Stats = field(default_factory=Stats)
    # Every runner gets the same series of latencies.
    rng: random.Random = field(default_factory=lambda: random.Random(1))


def build_reply(body):
    match body["model"]:
        case "judge-promptreg":
            return build_judge_response(body)
        case "judge-promptfoo":
            return VERDICT
        case "judge-pydantic-evals":
            tools = body.get("tools")
            return MockReply(tool_calls=[(tools[0]["function"]["name"], VERDICT)]) if tools else VERDICT
        case "judge-inspect":
            return "The reply answers the question politely.\n\nGRADE: C"
    # No two replies are equal, so that no runner can judge two with one call.
    number = zlib.crc32(get_all_text(body).encode())
    return (
        f"Thanks for getting in touch. I have opened ticket {number} and looked at your order: it left our warehouse "
        "yesterday, and should be with you within three working days. Write back if it has not arrived by then."
    )


class Endpoint:
    def __init__(self):
        self.simulation = Simulation()

    async def handle_chat(self, request):
        body, simulation = json.loads(await request.read()), self.simulation
        simulation.stats.first = simulation.stats.first or time.monotonic()
        if simulation.capacity and simulation.in_flight >= simulation.capacity:
            simulation.stats.refused += 1
            refusal = {"error": {"message": "Too many requests at once", "code": "rate_limit_exceeded"}}
            return web.json_response(refusal, status=429, headers={"Retry-After": "1"})
        if simulation.latency:
            delay = simulation.latency * simulation.rng.lognormvariate(-(SIGMA**2) / 2, SIGMA)
            simulation.in_flight += 1
            await asyncio.sleep(delay)
            simulation.in_flight -= 1
            simulation.stats.work += delay
        simulation.stats.calls += 1
        simulation.stats.last = time.monotonic()
        return web.json_response(build_completion(body, build_reply(body)))

    async def handle_reset(self, request):
        self.simulation = Simulation(**await request.json())
        return web.json_response({})

    async def handle_stats(self, _):
        return web.json_response(vars(self.simulation.stats))


def main():
    endpoint, app = Endpoint(), web.Application()
    app.router.add_post("/v1/chat/completions", endpoint.handle_chat)
    app.router.add_post("/reset", endpoint.handle_reset)
    app.router.add_get("/stats", endpoint.handle_stats)
    listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, backlog=2048, access_log=None, print=None)


if __name__ == "__main__":
    main()
