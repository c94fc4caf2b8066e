"""Rows per second to RabbitMQ, Redis and NATS, beside a bare loop that sends the same messages ready-made."""

import json
import select
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from rig.brokers import Broker, Nats, RabbitMQ, Redis
from rig.shell import ROOT, Failure, output, say, wait_for

from . import loads, sinks
from .bed import Bed, Plan, new_bed
from .catch_up import fill
from .report import print_table

# Half of `bulk`: a million rows.
SCALE = 0.5
NATS_FLAGS = "--producer=nats --nats_url=127.0.0.1:{} --nats_subject=bench"


@dataclass(frozen=True)
class Route:
    """`kind` is that of benches/brokers.rs. A run ends at this `share` of the rows, after a few seconds."""

    label: str
    kind: str
    server: Callable[[], Broker]
    share: float
    flags: str


ROUTES = [
    Route(
        "RabbitMQ, persistent, to a durable queue",
        "rabbitmq",
        RabbitMQ,
        0.1,
        "--producer=rabbitmq --rabbitmq_uri=amqp://127.0.0.1:{} --rabbitmq_exchange=amq.fanout "
        "--rabbitmq_routing_key_template=bench",
    ),
    Route(
        "Redis, xadd",
        "redis",
        Redis,
        0.5,
        "--producer=redis --redis_host=127.0.0.1 --redis_port={} --redis_type=xadd --redis_key=bench",
    ),
    Route("NATS JetStream, on disk", "jetstream", Nats, 0.2, f"{NATS_FLAGS} --nats_jetstream"),
    Route("Core NATS, to one subscriber", "nats", Nats, 1, NATS_FLAGS),
]


def run(plan: Plan) -> None:
    helper = build_helper(plan)
    with new_bed(replace(plan, scale=plan.scale * SCALE)) as bed:
        say("Loading bulk")
        rows, _ = fill(bed, loads.CATCH_UP["bulk"])
        size = write_messages(bed, rows)
        table = [compare(bed, helper, route, round(rows * route.share)) for route in ROUTES]
    title = f"bulk, in messages of {size / rows:.0f} bytes"
    print_table(title, ["To", "Rows", "Rows/s", "The bare loop", "Share"], table)


def build_helper(plan: Plan) -> str:
    """With the profile of the program that it is compared with."""
    profile = "dev" if plan.program.parent.name == "debug" else "release"
    build = ["cargo", "build", "--locked", "--bench=brokers", f"--profile={profile}"]
    reports = map(json.loads, output(*build, "--message-format=json", cwd=ROOT).splitlines())
    return next(str(it["executable"]) for it in reports if it.get("executable") and it["target"]["name"] == "brokers")


def messages_file(bed: Bed) -> Path:
    return bed.server.folder / "messages.jsonl"


def write_messages(bed: Bed, rows: int) -> int:
    size, file = sinks.check_rows(bed, rows), messages_file(bed)
    bed.rewind()
    with bed.launch("--producer=file", f"--output_file={file}") as daemon:
        sinks.time_when(daemon, lambda: file.exists() and file.stat().st_size >= size, step=0.05)
        daemon.stop()
    return size


def compare(bed: Bed, helper: str, route: Route, count: int) -> list[str]:
    say(f"Sending to {route.label}")
    ours, bare = [], []
    with route.server() as broker:
        place = [route.kind, str(broker.port), str(count)]
        for _ in range(bed.plan.runs):  # In turn, so that a slow spell of the machine hits both alike.
            bed.rewind()
            with watcher(helper, place) as rate, bed.launch(*route.flags.format(broker.port).split()) as daemon:
                ours.append(rate(daemon.check))
                daemon.stop()
            with watcher(helper, place) as rate:
                output(helper, "send", *place, messages_file(bed))
                bare.append(rate(lambda: None))
    return [route.label, f"{count:,}", rate_cell(ours), rate_cell(bare), f"{median(ours) / median(bare):.0%}"]


@contextmanager
def watcher(helper: str, place: list[str]) -> Iterator[Callable[[Callable[[], object]], float]]:
    """Gives a function that waits for the rate, and meanwhile calls its argument, which fails if none will come."""
    with subprocess.Popen([helper, "watch", *place], stdout=subprocess.PIPE, bufsize=0) as process:
        assert process.stdout
        lines = process.stdout

        def rate(check: Callable[[], object]) -> float:
            wait_for(f"the messages to {place[0]}", lambda: select.select([lines], [], [], 1)[0] or check())
            return float(line())

        def line() -> bytes:
            if not (text := lines.readline()):
                raise Failure(f"the watcher of {place[0]} has failed")
            return text

        try:
            line()
            yield rate
        finally:
            process.kill()


def rate_cell(rates: list[float]) -> str:
    """The median, and the range."""
    return f"{median(rates):,.0f} ({min(rates):,.0f}–{max(rates):,.0f})"
