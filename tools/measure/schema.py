"""What many tables, and a long history of changes to them, cost."""

import subprocess
import time
from statistics import median

from rig.daemon import Usage
from rig.shell import say

from . import sinks
from .bed import Bed, Plan, new_bed
from .report import USAGE_HEADINGS, print_table, seconds_cell, usage_cells

FEW_TABLES = 20
COLUMNS = """id BIGINT PRIMARY KEY, a INT, name VARCHAR(80), email VARCHAR(120), total DECIMAL(12,2), note TEXT,
  state ENUM('new','paid','sent'), created_at DATETIME(6), updated_at TIMESTAMP NULL, details JSON"""


def create_tables(bed: Bed, numbers: range) -> None:
    bed.server.sql("".join(f"CREATE TABLE sbtest.t{number} ({COLUMNS});" for number in numbers))


def alter_tables(bed: Bed, count: int) -> int:
    """Runs about `count` statements that each change a table and are followed by a row of it. Returns how many."""
    there_and_back = """ALTER TABLE t{0} RENAME COLUMN a TO b; INSERT INTO t{0} (id) VALUES (1);
        ALTER TABLE t{0} RENAME COLUMN b TO a; DELETE FROM t{0};"""
    pairs = max(1, count // 2)
    bed.server.sql("USE sbtest;" + "".join(there_and_back.format(pair % FEW_TABLES) for pair in range(pairs)))
    bed.mark_end()
    return 2 * pairs


def start_and_stop(bed: Bed) -> tuple[float, float, Usage]:
    """The seconds from the launch to the ready line, and to the end of a stop that is asked for there."""
    with bed.launch() as daemon:
        ready_at, usage = daemon.wait_ready(), daemon.stop()
        return ready_at - daemon.launched_at, time.perf_counter() - daemon.launched_at, usage


def many_tables(plan: Plan) -> None:
    count = max(FEW_TABLES, round(20_000 * plan.scale))
    with new_bed(plan) as bed:
        create_tables(bed, range(FEW_TABLES))
        among_few = cost_of_ddl(bed, FEW_TABLES)
        say(f"Creating {count:,} tables")
        create_tables(bed, range(FEW_TABLES, count))
        first_start(bed, count)
        headings = ["Tables", "Statements", "Seconds from the ready line", "µs each", *USAGE_HEADINGS]
        print_table(
            "Catching up on DDL, each statement followed by a row", headings, [among_few, cost_of_ddl(bed, count)]
        )


def first_start(bed: Bed, count: int) -> None:
    dump = [*bed.server.client(), "--batch", "--quick", "--execute=SELECT * FROM information_schema.columns"]
    dumps, starts = [], []
    for _ in range(bed.plan.runs):
        start = time.perf_counter()
        subprocess.run(dump, stdout=subprocess.DEVNULL, check=True)
        dumps.append(time.perf_counter() - start)
        bed.drop_state()
        starts.append(start_and_stop(bed))

    def row(name: str, times: list[float]) -> list[str]:
        return [name, seconds_cell(times), f"{median(times) / median(dumps):.2f}"]

    table = [
        row("a dump of information_schema.columns", dumps),
        row("to the ready line", [ready for ready, _, _ in starts]),
        row("and stopped, with all stored", [end for _, end, _ in starts]) + usage_cells([it for _, _, it in starts]),
    ]
    print_table(f"The first start, with {count:,} tables", ["Work", "Seconds", "Dumps", *USAGE_HEADINGS], table)


def cost_of_ddl(bed: Bed, tables: int) -> list[str]:
    bed.take_position()
    statements = alter_tables(bed, round(4000 * bed.plan.scale))
    size = sinks.check_rows(bed, statements)
    runs = [sinks.to_pipe(bed, size) for _ in range(bed.plan.runs)]
    times = [run.last_row_at - run.ready_at for run in runs]
    each = f"{median(times) / statements * 1e6:.0f}"
    return [f"{tables:,}", f"{statements:,}", seconds_cell(times), each, *usage_cells([run.usage for run in runs])]


def long_history(plan: Plan) -> None:
    with new_bed(plan) as bed:
        create_tables(bed, range(FEW_TABLES))
        bed.take_position()
        table, statements = [], 0
        for length in (0, 2_000, 20_000):
            if length:
                statements += alter_tables(bed, round(length * plan.scale) - statements)
                with bed.launch(stdout=subprocess.PIPE) as daemon:
                    sinks.read_to_mark(daemon)
                    daemon.stop()
            starts = [start_and_stop(bed) for _ in range(plan.runs)]
            times, usages = [ready for ready, _, _ in starts], [usage for _, _, usage in starts]
            table.append([f"{statements:,}", seconds_cell(times), *usage_cells(usages)])
        headings = ["DDL statements so far", "Seconds to the ready line", *USAGE_HEADINGS]
        print_table(f"A restart, with {FEW_TABLES} tables", headings, table)
