"""RabbitMQ, Redis, Redis Sentinel and NATS. Each takes lines of its own configuration file as options."""

import shlex
from pathlib import Path

from . import install
from .catalog import Program
from .process import Throwaway
from .shell import free_port


def rabbitmq_program() -> Path:
    return install.conda("rabbitmq-4.2.5", "rabbitmq-server=4.2.5") / "bin/rabbitmq-server"


def redis_program() -> Path:
    return install.conda("redis-8.8.0", "redis-server=8.8.0") / "bin/redis-server"


def nats_program() -> Path:
    folder = install.debian("nats", packages=[], bare=["nats-server"], programs=["usr/sbin/nats-server"])
    return folder / "bin/nats-server"


def chdb_python() -> Path:
    """A Python that has ClickHouse's SQL engine as a library."""
    return install.pypi("chdb-core==26.9.0") / "python"


class Broker(Throwaway):
    READY_LINE: str

    def __init__(self, *settings: str) -> None:
        self.settings = settings

    def is_ready(self) -> bool:
        return self.READY_LINE in self.log()

    def configure(self, file: Path, *lines: str) -> str:
        file.write_text("\n".join([*lines, *self.settings, ""]))
        return str(file)


class RabbitMQ(Broker):
    """Its account is guest/guest. `FOLDER/run rabbitmqctl …` reaches it."""

    READY_LINE = "completed with"

    def prepare(self, folder: Path, port: int) -> list[str]:
        # Erlang opens two ports of its own, and by default spins while it waits for work.
        erlang = "-kernel inet_dist_use_interface {127,0,0,1} -start_epmd false +sbwt none +sbwtdcpu none +sbwtdio none"
        variables = {
            "HOME": folder,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": free_port(),
            "RABBITMQ_DIST_PORT": free_port(),
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_CONFIG_FILE": self.configure(folder / "rabbitmq.conf", f"listeners.tcp.1 = 127.0.0.1:{port}"),
            "RABBITMQ_MNESIA_BASE": folder,
            "RABBITMQ_LOG_BASE": folder,
            "RABBITMQ_ENABLED_PLUGINS_FILE": folder / "plugins",
            "RABBITMQ_CTL_ERL_ARGS": erlang,
            # With these two the start script becomes the server, so that a signal reaches it.
            "RABBITMQ_ALLOW_INPUT": "true",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": f"{erlang} -noinput",
        }
        words = shlex.join(f"{name}={value}" for name, value in variables.items())
        run = folder / "run"
        run.write_text(f'#!/bin/sh\nPATH={shlex.quote(str(rabbitmq_program().parent))}:$PATH exec env {words} "$@"\n')
        run.chmod(0o755)
        # The port mapper that RabbitMQ would start outlives it.
        return [str(run), "sh", "-c", "setpriv --pdeathsig KILL epmd & exec rabbitmq-server"]


class Redis(Broker):
    READY_LINE = "Ready to accept connections"

    def prepare(self, folder: Path, port: int) -> list[str]:
        lines = ["bind 127.0.0.1", f"port {port}", f'dir "{folder}"', 'save ""', "repl-diskless-sync-delay 0"]
        return [str(redis_program()), self.configure(folder / "redis.conf", *lines)]


class Sentinel(Broker):
    READY_LINE = "Sentinel ID is"

    def prepare(self, folder: Path, port: int) -> list[str]:
        config = self.configure(folder / "sentinel.conf", "bind 127.0.0.1", f"port {port}", f'dir "{folder}"')
        return [str(redis_program()), config, "--sentinel"]


class Nats(Broker):
    """With JetStream."""

    READY_LINE = "Server is ready"

    def prepare(self, folder: Path, port: int) -> list[str]:
        lines = [f'listen: "127.0.0.1:{port}"', f'jetstream {{ store_dir: "{folder}" }}']
        return [str(nats_program()), "--config", self.configure(folder / "nats.conf", *lines)]


PROGRAMS = {
    "rabbitmq": Program(rabbitmq_program, RabbitMQ),
    "redis": Program(redis_program, Redis),
    "sentinel": Program(redis_program, Sentinel),
    "nats": Program(nats_program, Nats),
    "chdb": Program(chdb_python),
}
