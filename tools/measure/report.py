"""Results, as Markdown tables that the manual can take as they are."""

from collections.abc import Sequence
from statistics import median, quantiles

from rig.daemon import Usage

# A difference of a few percent needs more runs than a rate does.
CLOSE_RUNS_MIN = 11
USAGE_HEADINGS = ["CPU s", "Peak MiB"]


def usage_cells(usages: Sequence[Usage]) -> list[str]:
    """The median of the CPU time, and the highest peak."""
    return [f"{median(it.cpu_seconds for it in usages):.2f}", f"{max(it.peak_bytes for it in usages) / 2**20:.1f}"]


def seconds_cell(samples: Sequence[float]) -> str:
    """The median, and the range."""
    return f"{median(samples):.3f} ({min(samples):.3f}–{max(samples):.3f})"


def median_and_p99(samples: Sequence[float]) -> tuple[float, float]:
    return median(samples), quantiles(samples, n=100)[-1]


def compared(samples: list[float], base_name: str, base: list[float]) -> list[str]:
    return [seconds_cell(samples), f"{base_name}: {seconds_cell(base)}", f"{median(samples) / median(base):.2f}"]


def print_table(title: str, headings: list[str], rows: list[list[str]]) -> None:
    rows = [row + [""] * (len(headings) - len(row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    print(f"\n{title}\n")
    for row in [headings, ["-" * width for width in widths], *rows]:
        print(f"| {' | '.join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))} |", flush=True)
