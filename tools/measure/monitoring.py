"""What serving metrics to a scraper adds to the daemon's CPU time."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection

from rig.daemon import Daemon
from rig.shell import free_port

from . import sinks
from .bed import Bed
from .report import CLOSE_RUNS_MIN, compared, print_table

# Prometheus waits a minute by default.
SCRAPE_INTERVAL_SECONDS = 0.25


def cost(bed: Bed, name: str, size: int) -> None:
    port = free_port()
    flags = ["--metrics_type=http", "--http_bind_address=127.0.0.1", f"--http_port={port}"]
    plain, monitored = [], []
    for _ in range(max(bed.plan.runs, CLOSE_RUNS_MIN)):
        plain.append(sinks.to_pipe(bed, size).usage.cpu_seconds)
        monitored.append(sinks.to_pipe(bed, size, *flags, beside=partial(scraping, port)).usage.cpu_seconds)
    table = [[f"CPU s, scraped every {SCRAPE_INTERVAL_SECONDS} s", *compared(monitored, "no metrics", plain)]]
    print_table(f"{name}, to a pipe: {len(plain)} runs in turn", ["", "Measured", "Beside", "Ratio"], table)


@contextmanager
def scraping(port: int, daemon: Daemon) -> Iterator[None]:
    is_over = threading.Event()

    def scrape() -> None:
        daemon.wait_ready()
        with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as link:
            while True:
                link.request("GET", "/prometheus")
                if b"# TYPE" not in link.getresponse().read():
                    raise daemon.failure("served no metrics")
                if is_over.wait(SCRAPE_INTERVAL_SECONDS):
                    return

    with ThreadPoolExecutor() as threads:
        scraper = threads.submit(scrape)
        try:
            yield
        finally:
            is_over.set()
        scraper.result()
