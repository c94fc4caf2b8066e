"""The most that any reader could do: ask for the binlog and throw it away. It shares no code with the daemon."""

import socket
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rig.mysql import MySQL
from rig.shell import Failure

# With no password the login needs no cryptography. The server is a throwaway, on loopback.
ACCOUNT = "CREATE USER drain; GRANT REPLICATION SLAVE ON *.* TO drain"

PROTOCOL_41, SECURE_CONNECTION, PLUGIN_AUTH = 0x200, 0x8000, 0x80000
COM_QUERY, COM_BINLOG_DUMP = 0x03, 0x12
STOP_AT_THE_END = 1
SERVER_ID = 2


def send(link: socket.socket, sequence: int, payload: bytes) -> None:
    link.sendall(struct.pack("<I", len(payload) | sequence << 24) + payload)


def receive(link: socket.socket) -> None:
    header = link.recv(4, socket.MSG_WAITALL)
    payload = link.recv(int.from_bytes(header[:3], "little"), socket.MSG_WAITALL)
    if not payload or payload[0] == 0xFF:
        raise Failure(f"the server refused the drain: {payload[9:]!r}")


@contextmanager
def dump(server: MySQL, file: str, offset: int, flags: int = 0) -> Iterator[socket.socket]:
    """A socket on which the binlog arrives."""
    with socket.create_connection(("127.0.0.1", server.port)) as link:
        receive(link)
        capabilities = struct.pack("<IIB23x", PROTOCOL_41 | SECURE_CONNECTION | PLUGIN_AUTH, 1 << 30, 45)
        send(link, 1, capabilities + b"drain\0\0caching_sha2_password\0")
        receive(link)
        send(link, 0, bytes([COM_QUERY]) + b"SET @source_binlog_checksum = 'NONE'")
        receive(link)
        server_id = 0 if flags & STOP_AT_THE_END else SERVER_ID
        send(link, 0, struct.pack("<BIHI", COM_BINLOG_DUMP, offset, flags, server_id) + file.encode())
        yield link


def drain(server: MySQL, file: str, offset: int) -> tuple[float, int]:
    """The seconds from the first byte to the last, and their number."""
    with dump(server, file, offset, STOP_AT_THE_END) as link:
        buffer = bytearray(1 << 20)
        total = link.recv_into(buffer)
        start = time.perf_counter()
        while count := link.recv_into(buffer):
            total += count
        return time.perf_counter() - start, total
