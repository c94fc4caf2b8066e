"""How fast the daemon works through a binlog that was written while it was stopped."""

import os
import shlex
import signal
from contextlib import ExitStack
from functools import partial
from statistics import median

from rig.kafka import Kafka
from rig.shell import Failure, say

from . import loads, sinks
from .bed import Bed, Plan, new_bed
from .drain import drain
from .report import USAGE_HEADINGS, print_table, seconds_cell, usage_cells

DESTINATIONS = ["null", "pipe", "kafka"]


def fill(bed: Bed, load: loads.Load) -> tuple[int, tuple[str, int]]:
    """Returns the number of rows, and the file and offset at which they begin."""
    load.prepare(bed.server, bed.plan.scale)
    bed.take_position()
    file, offset, *_ = bed.server.sql("SHOW BINARY LOG STATUS")[0]
    rows = load.write(bed.server, bed.plan.scale)
    bed.mark_end()
    # Otherwise the server and the kernel would write the load out during the runs.
    tables = ", ".join(f"sbtest.{table}" for (table,) in bed.server.sql("SHOW TABLES IN sbtest"))
    bed.server.sql(f"FLUSH TABLES {tables} FOR EXPORT")
    os.sync()
    return rows, (file, int(offset))


def beside_the_drain(plan: Plan, name: str, destinations: list[str], keep: bool) -> None:
    with new_bed(plan) as bed, ExitStack() as stack:
        say(f"Loading {name}")
        rows, start = fill(bed, loads.CATCH_UP[name])
        size = sinks.check_rows(bed, rows)
        readers = {"null": partial(sinks.to_null, bed, size), "pipe": partial(sinks.to_pipe, bed, size)}
        if "kafka" in destinations:
            readers["kafka"] = partial(sinks.to_kafka, bed, rows, stack.enter_context(Kafka()))
            readers["kafka"]()  # Warms the broker's compiler up.

        drains: list[float] = []
        runs: dict[str, list[sinks.Run]] = {destination: [] for destination in destinations}
        for _ in range(plan.runs):  # In turn, so that a slow spell of the machine hits all alike.
            seconds, binlog_bytes = drain(bed.server, *start)
            if binlog_bytes < rows:
                raise Failure(f"the drain got only {binlog_bytes} bytes")
            drains.append(seconds)
            for destination in destinations:
                runs[destination].append(readers[destination]())

        table = [["the drain", seconds_cell(drains), "1.00", f"{rows / median(drains):,.0f}"]]
        for destination, its_runs in runs.items():
            times = [run.last_row_at - run.first_row_at for run in its_runs]
            speed = [seconds_cell(times), f"{median(times) / median(drains):.2f}", f"{rows / median(times):,.0f}"]
            table.append([f"to {destination}", *speed, *usage_cells([run.usage for run in its_runs])])
        title = f"{name}: {rows:,} rows, {binlog_bytes / 1e6:,.0f} MB of binlog, {size / 1e6:,.0f} MB of JSON"
        print_table(title, ["Reader", "Seconds", "Drains", "Rows/s", *USAGE_HEADINGS], table)
        if keep:
            hold(bed, rows)


def one_transaction(plan: Plan, keep: bool) -> None:
    """The clock starts at the ready line, since a transaction is spilled before its first row is sent."""
    with new_bed(plan) as bed:
        say("Loading one transaction")
        rows, _ = fill(bed, loads.ONE_TRANSACTION)
        size = sinks.check_rows(bed, rows)
        runs: dict[str, list[sinks.Run]] = {"8GiB": [], "128MiB": []}
        for _ in range(plan.runs):
            for budget, its_runs in runs.items():
                its_runs.append(sinks.to_pipe(bed, size, f"--buffer_memory_usage={budget}"))

        times = {budget: [run.last_row_at - run.ready_at for run in its_runs] for budget, its_runs in runs.items()}
        table = []
        for budget, its_runs in runs.items():
            share = f"{median(times['8GiB']) / median(times[budget]):.2f}"
            table.append([budget, seconds_cell(times[budget]), share, *usage_cells([run.usage for run in its_runs])])
        headings = ["buffer_memory_usage", "Seconds", "Share of the speed in memory", *USAGE_HEADINGS]
        print_table(f"One transaction of {rows:,} rows, to a pipe", headings, table)
        if keep:
            hold(bed, rows)


def hold(bed: Bed, rows: int) -> None:
    bed.rewind()
    command = shlex.join(bed.command("--replay=true"))
    say(f"\nThe server stays up until Ctrl-C. Each run of this reads the load again, and then waits:\n  {command}")
    say(f"It gives {rows + 1} lines. For SQL:\n  {shlex.join(bed.server.client())}")
    signal.pause()
