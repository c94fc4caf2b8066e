"""How `tools/servers` knows a program."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .process import Throwaway


@dataclass(frozen=True)
class Program:
    path: Callable[[], str | Path]
    """Installs it if need be."""
    server: Callable[..., Throwaway] | None = None
    """Takes the options of `tools/servers run`."""
