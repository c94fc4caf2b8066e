"""The CPU time of each stage, when it has a thread to itself. The dearest one limits a machine with enough cores."""

import subprocess
from collections import defaultdict
from pathlib import Path
from statistics import median

from rig.daemon import Daemon
from rig.kafka import Kafka
from rig.shell import say

from . import loads, sinks
from .bed import Bed, Plan, new_bed
from .catch_up import fill
from .drain import drain
from .offsets import Topic
from .report import print_table

ONE_THREAD_EACH = "--threads=5"
# Each heading, and how the names of its threads begin.
THREADS = {
    "Read": "read",
    "Decode": "decode",
    "Filter": "filter",
    "Encode": "encode",
    "Deliver": "deliver",
    "librdkafka's sender": "rdk:broker",
    "Kafka's reports": "kafka",
}


def costs(plan: Plan) -> None:
    table = []
    for name, load in loads.CATCH_UP.items():
        with new_bed(plan) as bed, Kafka("log.segment.delete.delay.ms=0") as broker:
            say(f"Loading {name}")
            rows, start = fill(bed, load)
            turns = [
                (drain(bed.server, *start)[0], to_pipe(bed), to_kafka(bed, broker, rows)) for _ in range(plan.runs)
            ]
        drains, pipes, topics = zip(*turns, strict=True)
        for destination, runs in ("a pipe", pipes), ("Kafka", topics):
            seconds = [median(drains), *(median(run[heading] for run in runs) for heading in THREADS)]
            table.append([name, destination, *(f"{it * 1e9 / rows:,.0f}" if it else "" for it in seconds)])
    print_table("Nanoseconds a row: the drain's time, and CPU time", ["Load", "To", "Drain", *THREADS], table)


def to_pipe(bed: Bed) -> dict[str, float]:
    bed.rewind()
    with bed.launch(ONE_THREAD_EACH, stdout=subprocess.PIPE) as daemon:
        sinks.read_to_mark(daemon)
        return stop_and_tally(daemon)


def to_kafka(bed: Bed, broker: Kafka, rows: int) -> dict[str, float]:
    bed.rewind()
    with Topic(broker) as topic, bed.launch_to_kafka(broker.address(), topic.name, ONE_THREAD_EACH) as daemon:
        sinks.time_when(daemon, lambda: topic.count() > rows, step=0.02)
        return stop_and_tally(daemon)


def stop_and_tally(daemon: Daemon) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    for thread in Path(f"/proc/{daemon.process.pid}/task").iterdir():
        name, nanoseconds = (thread / "comm").read_text(), int((thread / "schedstat").read_text().split()[0])
        for heading, prefix in THREADS.items():
            if name.startswith(prefix):
                seconds[heading] += nanoseconds / 1e9
    daemon.stop()
    return seconds
