"""Checks a reader's messages against the server: their number, and a checksum of each row's last image."""

import re
import zlib
from typing import IO

from rig.mysql import MySQL
from rig.shell import Failure

from .loads import Load


class Oracle:
    """Make it before the load is written: it notes the rows that exist, since the load may leave some alone."""

    def __init__(self, server: MySQL, load: Load) -> None:
        self._server, self._table = server, f"sbtest.{load.table}"
        self._crc = f"CRC32(CONCAT_WS('|', {', '.join(load.columns)}))"
        self._image = re.compile(("{" + ".*?".join(f'"{name}":"?([^",}}]*)' for name in load.columns)).encode())
        exists = server.sql(f"SHOW TABLES IN sbtest LIKE '{load.table}'")
        rows = server.sql(f"SELECT {load.columns[0]}, {self._crc} FROM {self._table}") if exists else []
        self._before = {key.encode(): int(crc) for key, crc in rows}
        self._checksum: int | None = None

    def check(self, who: str, messages: IO[bytes], rows: int) -> int:
        """Returns the number of lines, which include the marks."""
        if self._checksum is None:
            self._checksum = int(self._server.sql(f"SELECT SUM({self._crc}) FROM {self._table}")[0][0])
        latest, lines, marks = dict(self._before), 0, 0
        messages.seek(0)
        while chunk := messages.read(1 << 20) + messages.readline():
            lines, marks = lines + chunk.count(b"\n"), marks + chunk.count(b'"table":"mark"')
            # Where a message has two whole images, the newer comes last. The loads insert again what they delete.
            latest.update((image[0], zlib.crc32(b"|".join(image))) for image in self._image.findall(chunk))
        if lines - marks != rows:
            raise Failure(f"{who} gave {lines - marks:,} rows of {rows:,}")
        if sum(latest.values()) != self._checksum:
            raise Failure(f"{who} gave rows that differ from those in {self._table}")
        return lines
