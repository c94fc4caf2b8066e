"""Running other programs, and waiting for them."""

import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class Failure(Exception):
    """A fault that the user can act on. It is shown without a traceback."""


def main(script: Callable[[], None]) -> None:
    """Runs a script so that its `with` blocks clean up, however it is asked to end."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        script()
    except Failure as failure:
        sys.exit(f"{Path(sys.argv[0]).name}: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)


def say(text: str) -> None:
    """Progress goes to stderr, since stdout may be a result that another program reads."""
    print(text, file=sys.stderr, flush=True)


def output(*command: str | Path, cwd: Path | None = None, stdin: str = "") -> str:
    """Runs a command and returns what it printed, which the user sees only if it fails."""
    done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise Failure(f"{Path(command[0]).name} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def show(*command: str | Path) -> None:
    """Runs a command at the top of the repository, in the user's sight."""
    line = " ".join(str(word) for word in (Path(command[0]).name, *command[1:]))
    say(f"$ {line}")
    if subprocess.run(command, cwd=ROOT).returncode:
        raise Failure(f"failed: {line}")


def succeeds(*command: str | Path) -> bool:
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def wait_for(what: str, condition: Callable[[], object], seconds: float = 120, step: float = 0.05) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"gave up waiting for {what}")
        time.sleep(step)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
