"""Folds the topic, and compares it with the tables."""

import json
import re
import subprocess
import threading
import time
from collections import Counter
from typing import Any, Self

from rig import kafka
from rig.shell import Failure

from .cluster import TOPIC, Cluster
from .load import TABLES, UNDONE, insert

# Enough for some to reach every partition.
END_ROWS = 64
SHOWN_MAX = 10


class Consumer:
    """Kafka's own client, which reads what is committed for the length of a `with` block."""

    def __init__(self, cluster: Cluster) -> None:
        java = ["java", "-XX:TieredStopAtLevel=1", "-cp", kafka.class_path()]
        options = ["--bootstrap-server", cluster.broker.address(), "--topic", TOPIC, "--from-beginning"]
        options += ["--isolation-level", "read_committed", "--consumer-property", "fetch.max.wait.ms=20"]
        command = [*java, "org.apache.kafka.tools.consumer.ConsoleConsumer", *options]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.messages: list[dict[str, Any]] = []
        self.arrivals: dict[str, float] = {}
        """When each note was first seen, by `time.perf_counter`."""
        self.end_rows: set[int] = set()
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def _read(self) -> None:
        for line in self._process.stdout or ():
            message = json.loads(line)
            self.messages.append(message)
            note = message.get("data", {}).get("note", "")
            self.arrivals.setdefault(note, time.perf_counter())
            if note == "end":
                self.end_rows.add(message["data"]["id"])


class Fold:
    """What a consumer makes of the messages, and what is wrong with them."""

    def __init__(self) -> None:
        self.rows: dict[tuple[str, int], tuple[int, str]] = {}
        self.versions: dict[tuple[str, int], int] = {}
        self.seen: Counter[tuple[object, ...]] = Counter()
        self.kinds: Counter[str] = Counter()
        self.problems: list[str] = []

    def take(self, message: dict[str, Any]) -> None:
        kind, table, data = message["type"], message["table"], message.get("data", {})
        self.seen[kind, table, data.get("id"), data.get("version"), message.get("sql")] += 1
        self.kinds["XA insert" if table == "orders" else kind] += 1
        if message["database"] != "d" or not data:
            return
        if any(re.fullmatch(r"c\d", name) and value != int(name[1]) for name, value in data.items()):
            self.problems.append(f"mislabelled: {message}")
            return
        key, version = (table, data["id"]), data["version"]
        # A repeat goes back to an earlier version, and on from there.
        previous = self.versions.get(key, 0 if table == "stock" else -1)
        if version > previous + (kind in ("insert", "update")):
            self.problems.append(f"lost or out of order: {key} goes from version {previous} to {version}")
        if data["note"] == UNDONE:
            self.problems.append(f"rolled back: {message}")
        self.versions[key], self.rows[key] = version, (version, data["note"])
        if kind == "delete":
            del self.rows[key]

    def compare(self, stored: dict[tuple[str, int], tuple[int, str]]) -> None:
        for key in sorted(stored.keys() | self.rows.keys()):
            if (folded := self.rows.get(key)) != stored.get(key):
                self.problems.append(f"lost: {key} is {folded} in the topic, and {stored.get(key)} in the table")

    def repeats(self) -> list[tuple[object, ...]]:
        return [message for message, times in self.seen.items() for _ in range(times - 1)]


def check(cluster: Cluster, consumer: Consumer) -> Fold:
    """For when nothing writes any more. Fails unless the topic keeps the promises."""
    cluster.server.sql(insert("journal", END_ROWS, "end"))
    cluster.wait_for("the last rows", lambda: len(consumer.end_rows) == END_ROWS)
    fold = Fold()
    for message in consumer.messages:
        fold.take(message)
    rows = [(table, row) for table in TABLES for row in cluster.server.sql(f"SELECT id, version, note FROM d.{table}")]
    fold.compare({(table, int(number)): (int(version), note) for table, (number, version, note) in rows})
    if cluster.plan.is_exact:
        fold.problems += [f"repeated: {message}" for message in fold.repeats()]
    if fold.problems:
        shown = "".join(f"\n  {problem:.300}" for problem in fold.problems[:SHOWN_MAX])
        raise Failure(f"{len(fold.problems)} problems with --seed={cluster.plan.seed}. The first:{shown}")
    print(
        f"{len(consumer.messages)} messages fold to the {len(rows)} rows of the tables, {len(fold.repeats())} repeated"
    )
    return fold
