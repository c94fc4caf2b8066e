"""How fast the daemon works through a binlog that was written while it was stopped."""

import os
import shlex
import signal
from contextlib import ExitStack
from statistics import median

from rig.shell import Failure, say

from . import loads, monitoring, sinks
from .bed import Bed, Plan, Reader, new_bed
from .chart import Groups
from .drain import drain
from .oracle import Oracle
from .peers import peers_of
from .race import BARE_LOOP, Entry, Race
from .report import USAGE_HEADINGS, print_table, seconds_cell, usage_cells

DESTINATIONS = ["null", "pipe", "kafka"]
EXTRAS = ["debezium", "librdkafka", "tls", "exactly_once", "monitoring"]


def fill(bed: Bed, load: loads.Load) -> tuple[int, tuple[str, int]]:
    """Returns the number of rows, and the file and offset at which they begin."""
    load.prepare(bed.server, bed.plan.scale)
    return write(bed, load, [])


def write(bed: Bed, load: loads.Load, peers: list[Reader]) -> tuple[int, tuple[str, int]]:
    # The peers come last, so that they need not parse the statements that make our state tables.
    for reader in [bed, *peers]:
        reader.take_position()
    start = bed.binlog_end()
    rows = load.write(bed.server, bed.plan.scale)
    bed.mark_end()
    # Otherwise the server and the kernel would write the load out during the runs.
    tables = ", ".join(f"sbtest.{table}" for (table,) in bed.server.sql("SHOW TABLES IN sbtest"))
    bed.server.sql(f"FLUSH TABLES {tables} FOR EXPORT")
    os.sync()
    return rows, start


def beside_the_others(plan: Plan, name: str, keep: bool) -> Groups:
    """Returns the rates, for the chart."""
    load = loads.CATCH_UP[name]
    with new_bed(plan) as bed, ExitStack() as stack:
        say(f"Loading {name}")
        load.prepare(bed.server, plan.scale)
        oracle, peers = Oracle(bed.server, load), peers_of(bed)
        rows, start = write(bed, load, peers)
        say("Checking the rows")
        race = Race(bed, oracle, rows, stack)
        entries = race.entries(peers)

        drains = []
        for turn in range(plan.runs):
            seconds, binlog_bytes = drain(bed.server, *start)
            if binlog_bytes < rows:
                raise Failure(f"the drain got only {binlog_bytes} bytes")
            drains.append(seconds)
            for entry in [entry for entry in entries if turn < entry.turns]:
                entry.runs.append(entry.run())
                say(f"  {turn + 1}: {entry}, {entry.runs[-1].seconds:.3f} s")

        title = f"{name}: {rows:,} rows, {binlog_bytes / 1e6:,.0f} MB of binlog, {race.ours.size / 1e6:,.0f} MB of JSON"
        print_results(title, rows, drains, entries)
        stack.close()
        if "monitoring" in plan.extras:
            monitoring.cost(bed, name, race.ours.size)
        if keep:
            hold(bed, rows)

    groups: Groups = {}
    for entry in entries:
        if entry.destination != "/dev/null":
            groups.setdefault(f"{name}, to {entry.destination}", {})[entry.reader] = rows / entry.seconds()
    return groups


def print_results(title: str, rows: int, drains: list[float], entries: list[Entry]) -> None:
    table = [["the drain", "", seconds_cell(drains), "1.00", f"{rows / median(drains):,.0f}"]]
    for entry in entries:
        ours = next(first for first in entries if first.destination == entry.destination)
        ratios = [f"{entry.seconds() / median(drains):.2f}", f"{rows / entry.seconds():,.0f}"]
        ratios.append(f"{entry.seconds() / ours.seconds():.2f}")
        # The loop's own figures would include making its messages.
        usage = [] if entry.reader == BARE_LOOP else usage_cells([run.usage for run in entry.runs])
        table.append(
            [entry.reader, entry.destination, seconds_cell([run.seconds for run in entry.runs]), *ratios, *usage]
        )
    headings = ["Reader", "To", "Seconds", "Drains", "Rows/s", "Times Heaviside's time", *USAGE_HEADINGS]
    print_table(title, headings, table)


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
