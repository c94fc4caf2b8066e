#!/usr/bin/env python3
"""A program for the exec producer, which keeps every change in an SQLite file.

heaviside --producer=exec --exec_command=examples/audit_log.py \
    --custom_producer.file=audit.db
"""

import json
import sqlite3
import sys
from typing import NoReturn

TABLE = "CREATE TABLE IF NOT EXISTS changes (origin TEXT, type TEXT, message TEXT)"


def answer(line: str) -> None:
    print(line, flush=True)


def stop(reason: str) -> NoReturn:
    answer(f"stop {reason}")
    sys.exit(1)


def open_log(settings: dict[str, str]) -> sqlite3.Connection:
    if "file" not in settings:
        stop("set custom_producer.file")
    try:
        log = sqlite3.connect(settings["file"])
        log.execute(TABLE)
    except sqlite3.Error as error:
        stop(f"cannot use {settings['file']}: {error}")
    return log


def store(log: sqlite3.Connection, batch: list[bytes]) -> None:
    """In one transaction, so that a batch that is sent again has left nothing."""
    with log:
        for line in batch:
            message = json.loads(line)
            origin = f"{message['database']}.{message.get('table', '')}"
            row = (origin, message["type"], line.decode().rstrip("\n"))
            log.execute("INSERT INTO changes VALUES (?, ?, ?)", row)


def main() -> None:
    log = open_log(json.loads(sys.stdin.buffer.readline().removeprefix(b"settings ")))
    answer("ready")
    batch = []
    for line in sys.stdin.buffer:
        if not line.startswith(b"flush "):
            batch.append(line)
            continue
        number = int(line.split()[1])
        try:
            store(log, batch)
            answer(f"ok {number}")
        except sqlite3.OperationalError as error:
            answer(f"retry {number} {error}")
        batch.clear()


main()
