"""Counts a topic's records with one small request, so that watching costs the measured programs almost nothing."""

import socket
import struct
import time
from typing import Self

from rig.kafka import PARTITIONS, Kafka
from rig.shell import wait_for

LIST_OFFSETS, METADATA, DELETE_TOPICS = (2, 2), (3, 4), (20, 1)  # Each is an API key and its version.
LATEST, NO_REPLICA = -1, -1
TIMEOUT_MS = 10_000


class Topic:
    """A new topic whose partitions all answer, for the length of a `with` block."""

    def __init__(self, broker: Kafka) -> None:
        self.name = name = f"run{time.time_ns()}"
        self._link = socket.create_connection(("127.0.0.1", broker.port))
        self._topics = struct.pack(">ih", 1, len(name)) + name.encode()
        may_create = b"\1"
        self._ask(METADATA, self._topics + may_create)
        wait_for(f"the topic {name}", lambda: min(self._ends(only_committed=False)) >= 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Otherwise the kernel would write its records to disk during later runs."""
        with self._link:
            self._ask(DELETE_TOPICS, self._topics + struct.pack(">i", TIMEOUT_MS))

    def has_records(self) -> bool:
        return any(self._ends(only_committed=False))

    def count(self) -> int:
        """Leaves out the records of open transactions, and includes the marks that end the others."""
        return sum(self._ends(only_committed=True))

    def _ends(self, only_committed: bool) -> list[int]:
        """Each partition's end offset, or -1 while it has no leader."""
        partitions = b"".join(struct.pack(">iq", partition, LATEST) for partition in range(PARTITIONS))
        asker = struct.pack(">i?", NO_REPLICA, only_committed)
        answer = self._ask(LIST_OFFSETS, asker + self._topics + struct.pack(">i", PARTITIONS) + partitions)
        entry = struct.Struct(">ihqq")  # Partition, error, time, offset.
        return [offset for *_, offset in entry.iter_unpack(answer[-PARTITIONS * entry.size :])]

    def _ask(self, api: tuple[int, int], body: bytes) -> bytes:
        request = struct.pack(">hhih", *api, 0, 0) + body
        self._link.sendall(struct.pack(">i", len(request)) + request)
        return self._link.recv(int.from_bytes(self._link.recv(4, socket.MSG_WAITALL)), socket.MSG_WAITALL)
