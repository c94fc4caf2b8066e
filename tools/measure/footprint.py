"""What a reader costs when it starts and when it idles, and whether a longer binlog takes more memory."""

import subprocess
import time

from rig.shell import say

from . import loads, sinks
from .bed import Bed, Plan, Reader, new_bed
from .peers import peers_of
from .report import USAGE_HEADINGS, print_table, seconds_cell, usage_cells

# Two of the daemon's heartbeats fall into it.
IDLE_SECONDS = 20
SETTLING_SECONDS = 2
# This engine logs rows and stores none, which makes the load many times faster.
LOGGED_ONLY = """CREATE TABLE sbtest.hole (id INT, k INT, c CHAR(120), pad CHAR(60)) ENGINE=BLACKHOLE;
CREATE TABLE sbtest.seed {} SELECT n id, n k, LEFT(SHA2(n, 512), 119) c, LEFT(SHA2(n, 256), 59) pad FROM s"""
SEED_ROWS = 1000


def idle(plan: Plan) -> None:
    with new_bed(plan) as bed:
        table = [idle_row(bed, bed, plan.runs), *(idle_row(bed, peer, plan.peer_runs) for peer in peers_of(bed))]
        headings = ["Reader", "Seconds from launch to a row", "Idle, % of a core", "Idle MiB"]
        print_table("A restart with a row waiting, and then no writes", headings, table)


def idle_row(bed: Bed, reader: Reader, runs: int) -> list[str]:
    say(f"Restarting {reader.name}, and leaving it idle")
    reader.take_position()
    bed.mark_end()
    starts, seconds = [], max(1, IDLE_SECONDS * bed.plan.scale)
    for turn in range(runs):
        reader.rewind()
        with reader.launch(stdout=subprocess.PIPE) as daemon:
            sinks.read_to_mark(daemon)
            starts.append(time.perf_counter() - daemon.launched_at)
            if turn == 0:
                time.sleep(SETTLING_SECONDS)
                before = daemon.cpu_seconds()
                time.sleep(seconds)
                share, resident_kib = (daemon.cpu_seconds() - before) / seconds, daemon.proc_figure("status", "VmRSS")
            daemon.stop()
    return [reader.name, seconds_cell(starts), f"{100 * share:.2f}", f"{resident_kib / 1024:.1f}"]


def longer_binlog(plan: Plan) -> None:
    with new_bed(plan) as bed:
        bed.server.sql(LOGGED_ONLY.format(loads.numbers(1, SEED_ROWS)))
        table = []
        for wanted in (2_000_000, 20_000_000):
            transactions = max(1, round(wanted * plan.scale / SEED_ROWS))
            rows = transactions * SEED_ROWS
            say(f"Loading {rows:,} rows")
            bed.take_position()
            bed.server.sql("INSERT INTO sbtest.hole SELECT * FROM sbtest.seed;" * transactions)
            bed.mark_end()
            run = sinks.to_pipe(bed, size := sinks.check_rows(bed, rows))
            table.append([f"{rows:,}", f"{size / 1e6:,.0f}", f"{run.seconds:.3f}", *usage_cells([run.usage])])
        print_table("Rows like those of bulk, to a pipe", ["Rows", "MB of JSON", "Seconds", *USAGE_HEADINGS], table)
