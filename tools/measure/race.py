"""The readers of one load, which take turns, so that a slow spell of the machine hits all alike."""

import os
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from statistics import median
from typing import IO

from rig.kafka import Kafka

from . import sinks
from .bed import Bed, Reader
from .librdkafka import BareClient
from .offsets import Topic
from .oracle import Oracle

BARE_LOOP = "bare librdkafka"
TLS = "--ssl=REQUIRED"
EXACTLY_ONCE = "--exactly_once=true"


@dataclass
class Entry:
    reader: str
    destination: str
    run: Callable[[], sinks.Run]
    turns: int
    runs: list[sinks.Run] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.reader} to {self.destination}"

    def seconds(self) -> float:
        return median(run.seconds for run in self.runs)


@dataclass(frozen=True)
class Output:
    """What a reader gave in the run that was checked."""

    reader: Reader
    text: IO[bytes]
    size: int
    lines: int


class Race:
    """`stack` holds the broker and the files."""

    def __init__(self, bed: Bed, oracle: Oracle, rows: int, stack: ExitStack) -> None:
        self._bed, self._oracle, self._rows, self._stack = bed, oracle, rows, stack
        self.ours = self._check(bed)

    def entries(self, peers: list[Reader]) -> list[Entry]:
        bed, plan, size = self._bed, self._bed.plan, self.ours.size
        theirs = [self._check(peer) for peer in peers] if {"pipe", "kafka"} & {*plan.destinations} else []
        for output in theirs:
            output.text.close()
        entries = []
        if "null" in plan.destinations:
            entries.append(Entry(bed.name, "/dev/null", partial(sinks.to_null, bed, size), plan.runs))
        if "pipe" in plan.destinations:
            entries.append(Entry(bed.name, "a pipe", partial(sinks.to_pipe, bed, size), plan.runs))
            if "tls" in plan.extras:
                entries.append(
                    Entry(f"{bed.name} over TLS", "a pipe", partial(sinks.to_pipe, bed, size, TLS), plan.runs)
                )
            for it in theirs:
                entries.append(
                    Entry(it.reader.name, "a pipe", partial(sinks.to_pipe, it.reader, it.size), plan.peer_runs)
                )
        if "kafka" in plan.destinations:
            entries += self._kafka_entries(theirs)
        os.sync()
        return entries

    def _check(self, reader: Reader) -> Output:
        text = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        reader.rewind()
        with reader.launch(stdout=subprocess.PIPE) as daemon:
            _, size = sinks.read_to_mark(daemon, text)
            daemon.stop()
        return Output(reader, text, size, self._oracle.check(reader.name, text, self._rows))

    def _kafka_entries(self, theirs: list[Output]) -> list[Entry]:
        plan, ours = self._bed.plan, self.ours
        broker = self._stack.enter_context(Kafka("log.segment.delete.delay.ms=0"))
        client = BareClient(plan.program, broker)

        def entry(name: str, output: Output, turns: int, *flags: str) -> Entry:
            def run() -> sinks.Run:
                output.reader.rewind()
                with Topic(broker) as topic:
                    daemon = output.reader.launch_to_kafka(broker.address(), topic.name, *flags)
                    done = sinks.to_kafka(daemon, topic, output.lines, has_transactions=EXACTLY_ONCE in flags)
                    # Later runs are only counted, since reading a topic takes longer than writing it.
                    if not made.runs:
                        with tempfile.TemporaryFile() as text:
                            client.read(topic.name, text)
                            self._oracle.check(str(made), text, self._rows)
                return done

            made = Entry(name, "Kafka", run, turns)
            return made

        def bare_loop() -> sinks.Run:
            with Topic(broker) as topic:
                return sinks.to_kafka(client.launch(topic.name, ours.text), topic, ours.lines)

        bare_loop()  # Warms the broker's compiler up.
        entries = [entry(ours.reader.name, ours, plan.runs)]
        if "exactly_once" in plan.extras:
            entries.append(entry(f"{ours.reader.name} exactly once", ours, plan.runs, EXACTLY_ONCE))
        if "librdkafka" in plan.extras:
            entries.append(Entry(BARE_LOOP, "Kafka", bare_loop, plan.runs))
        return entries + [entry(output.reader.name, output, plan.peer_runs) for output in theirs]
