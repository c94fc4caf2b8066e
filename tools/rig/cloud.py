"""Stand-ins for the services of AWS and Google Cloud."""

import hashlib
from pathlib import Path

from . import install
from .catalog import Program
from .process import Throwaway
from .shell import output

# moto's own `server` extra would bring the needs of a hundred other services.
MOTO = ("moto==5.2.5", "flask==3.1.3", "flask-cors==6.1.0")
GO_VERSION = "1.26.3"
PUBSUB_SOURCE = Path(__file__).parent / "pubsub"


def moto_program() -> Path:
    return install.pypi(*MOTO) / "moto_server"


def pubsub_program() -> Path:
    def build(folder: Path) -> None:
        go = install.conda(f"go-{GO_VERSION}", f"go-nocgo={GO_VERSION}") / "bin/go"
        output("env", "CGO_ENABLED=0", go, "build", "-buildvcs=false", "-o", folder / "pubsub", cwd=PUBSUB_SOURCE)

    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(PUBSUB_SOURCE.iterdir())))
    return install.cached(f"pubsub-{digest.hexdigest()[:12]}", build) / "pubsub"


class Moto(Throwaway):
    """Kinesis, SQS and SNS."""

    def prepare(self, folder: Path, port: int) -> list[str]:
        return [str(moto_program()), "--host=127.0.0.1", f"--port={port}"]

    def is_ready(self) -> bool:
        return "Running on" in self.log()


class PubSub(Throwaway):
    def prepare(self, folder: Path, port: int) -> list[str]:
        return [str(pubsub_program()), f"127.0.0.1:{port}"]

    def is_ready(self) -> bool:
        return "Running on" in self.log()


PROGRAMS = {"moto": Program(moto_program, Moto), "pubsub": Program(pubsub_program, PubSub)}
