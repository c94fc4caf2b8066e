"""From a time stamp that the server puts into a row to that row's arrival, beside a bare reader of the same commits."""

import multiprocessing
import os
import re
import subprocess
import time

from rig.shell import say

from .bed import END_MARK, Bed, Plan, Reader, new_bed
from .drain import dump
from .peers import peers_of
from .report import median_and_p99, print_table
from .sinks import BUFFER, LINE_BYTES_MAX, read_to_mark

RATE = 1000
SECONDS, WARM_UP_SECONDS = 30, 10
# The stamp is text, so that one pattern finds it in the binlog and in JSON.
WRITER = f"""CREATE TABLE sbtest.probe (id INT AUTO_INCREMENT PRIMARY KEY, stamp VARCHAR(30));
DELIMITER //
CREATE PROCEDURE sbtest.probe(remaining INT) BEGIN
  DECLARE due DECIMAL(16,6) DEFAULT UNIX_TIMESTAMP(SYSDATE(6));
  WHILE remaining > 0 DO
    INSERT INTO probe (stamp) VALUES (CONCAT('sent ', UNIX_TIMESTAMP(SYSDATE(6))));
    SET remaining = remaining - 1, due = due + 1e0 / {RATE};
    DO SLEEP(GREATEST(0, due - UNIX_TIMESTAMP(SYSDATE(6))));
  END WHILE;
END//
"""
STAMP = re.compile(rb"sent (\d{10}\.\d{6})")


def beside_a_bare_reader(plan: Plan) -> None:
    with new_bed(plan) as bed:
        bed.server.sql(WRITER)
        for reader in [bed, *peers_of(bed)]:
            say(f"The delay of {reader.name}")
            bare, its = delays(bed, reader)
            (bare_median, bare_p99), (median, p99) = median_and_p99(bare), median_and_p99(its)
            table = [
                ["a bare socket", f"{bare_median:.3f}", f"{bare_p99:.3f}"],
                [f"{reader.name} to a pipe", f"{median:.3f}", f"{p99:.3f}"],
                ["ratio", f"{median / bare_median:.2f}", f"{p99 / bare_p99:.2f}"],
            ]
            print_table(
                f"{len(its):,} one-row transactions, {RATE:,} a second", ["Reader", "Median ms", "p99 ms"], table
            )


def delays(bed: Bed, reader: Reader) -> list[list[float]]:
    """Those of the bare socket and of `reader`. Both are attached at once, and each is read by a process of its own."""
    warm_up, count = (max(100, round(RATE * seconds * bed.plan.scale)) for seconds in (WARM_UP_SECONDS, SECONDS))
    reader.take_position()
    with reader.launch(stdout=subprocess.PIPE) as daemon:
        bed.mark_end()
        read_to_mark(daemon)
        assert daemon.process.stdout
        with dump(bed.server, *bed.binlog_end()) as link, multiprocessing.get_context("fork").Pool(2) as processes:
            arrivals = processes.map_async(note_arrivals, [link.fileno(), daemon.process.stdout.fileno()], chunksize=1)
            bed.server.sql(f"CALL sbtest.probe({warm_up + count})")
            bed.mark_end()
            found = arrivals.get(timeout=60)
        daemon.stop()
        if any(len(samples) != warm_up + count for samples in found):
            raise daemon.failure(f"and the bare socket did not both give {warm_up + count:,} rows")
    return [samples[warm_up:] for samples in found]


def note_arrivals(descriptor: int) -> list[float]:
    """Each stamp's delay in milliseconds, up to the end mark."""
    os.set_blocking(descriptor, True)
    samples, rest = [], b""
    while count := os.readv(descriptor, [BUFFER]):
        now, text, end = time.time(), rest + BUFFER[:count], 0
        for stamp in STAMP.finditer(text):
            samples.append(1000 * (now - float(stamp[1])))
            end = stamp.end()
        if END_MARK.encode() in text:
            break
        rest = text[end:][-LINE_BYTES_MAX:]
    return samples
