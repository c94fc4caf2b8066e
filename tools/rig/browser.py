"""The programs that read what the HTTP server serves."""

import shutil
from pathlib import Path

from . import install
from .catalog import Program


def chromium() -> Path:
    """A browser finds its fonts and data through the system, so it cannot be unpacked into the cache."""
    install.system_packages({"chromium": ["chromium", "--version"]})
    return Path(shutil.which("chromium") or "chromium")


def promtool() -> Path:
    return install.debian("prometheus", [], ["prometheus"], ["usr/bin/promtool"]) / "bin/promtool"


PROGRAMS: dict[str, Program] = {"chromium": Program(chromium), "promtool": Program(promtool)}
