"""Results, as Markdown tables that the manual can take as they are."""

from collections.abc import Sequence
from statistics import median

from rig.daemon import Usage

USAGE_HEADINGS = ["CPU s", "Peak MiB"]


def usage_cells(usages: Sequence[Usage]) -> list[str]:
    """The median of the CPU time, and the highest peak."""
    return [f"{median(it.cpu_seconds for it in usages):.2f}", f"{max(it.peak_bytes for it in usages) / 2**20:.1f}"]


def seconds_cell(samples: Sequence[float]) -> str:
    """The median, and the range."""
    return f"{median(samples):.3f} ({min(samples):.3f}–{max(samples):.3f})"


def print_table(title: str, headings: list[str], rows: list[list[str]]) -> None:
    rows = [row + [""] * (len(headings) - len(row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    print(f"\n{title}\n")
    for row in [headings, ["-" * width for width in widths], *rows]:
        print(f"| {' | '.join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))} |", flush=True)
