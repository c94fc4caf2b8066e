"""Counts a topic's records with one small request, so that watching costs the measured programs almost nothing."""

import socket
import struct

from rig.kafka import PARTITIONS, Kafka
from rig.shell import wait_for

LIST_OFFSETS, METADATA = (2, 1), (3, 4)  # Each is an API key and its version.
LATEST = -1


class Topic:
    """Creates the topic, and returns once all its partitions answer."""

    def __init__(self, broker: Kafka, name: str) -> None:
        self._link = socket.create_connection(("127.0.0.1", broker.port))
        self._topics = struct.pack(">ih", 1, len(name)) + name.encode()
        may_create = b"\1"
        self._ask(METADATA, self._topics + may_create)
        wait_for(f"the topic {name}", lambda: min(self._ends()) >= 0)

    def count(self) -> int:
        return sum(self._ends())

    def _ends(self) -> list[int]:
        """Each partition's end offset, or -1 while it has no leader."""
        partitions = b"".join(struct.pack(">iq", partition, LATEST) for partition in range(PARTITIONS))
        no_replica = struct.pack(">i", -1)
        answer = self._ask(LIST_OFFSETS, no_replica + self._topics + struct.pack(">i", PARTITIONS) + partitions)
        entry = struct.Struct(">ihqq")  # Partition, error, time, offset.
        return [offset for *_, offset in entry.iter_unpack(answer[-PARTITIONS * entry.size :])]

    def _ask(self, api: tuple[int, int], body: bytes) -> bytes:
        request = struct.pack(">hhih", *api, 0, 0) + body
        self._link.sendall(struct.pack(">i", len(request)) + request)
        return self._link.recv(int.from_bytes(self._link.recv(4, socket.MSG_WAITALL)), socket.MSG_WAITALL)
