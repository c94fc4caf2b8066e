"""One Apache Kafka broker that is its own controller."""

from pathlib import Path

from . import install
from .process import Throwaway
from .shell import free_port, output

VERSION = "4.1.2"
PARTITIONS = 12
SETTINGS = [
    "node.id=1",
    "process.roles=broker,controller",
    "controller.listener.names=CONTROLLER",
    f"num.partitions={PARTITIONS}",
    "log.retention.ms=-1",
    "log.cleaner.dedupe.buffer.size=4194304",
    "group.initial.rebalance.delay.ms=0",
    "offsets.topic.replication.factor=1",
    "offsets.topic.num.partitions=1",
    "transaction.state.log.min.isr=1",
    "transaction.state.log.replication.factor=1",
    "transaction.state.log.num.partitions=1",
    # A killed broker may register again only once its old session has ended.
    "broker.heartbeat.interval.ms=500",
    "broker.session.timeout.ms=4000",
]
CLUSTER_ID = "AAAAAAAAAAAAAAAAAAAAAQ"


def class_path() -> str:
    install.system_packages({"default-jre-headless": ["java", "-version"]})
    parts = [f"org.apache.kafka:{name}:{VERSION}" for name in ("kafka_2.13", "kafka-tools")]
    return install.maven(f"kafka-{VERSION}", *parts, "org.slf4j:slf4j-simple:1.7.36")


class Kafka(Throwaway):
    def __init__(self, *settings: str) -> None:
        self.settings = settings

    def prepare(self, folder: Path, port: int) -> list[str]:
        java, config = ["java", "-Xmx1g", "-cp", class_path()], folder / "server.properties"
        if not config.exists():
            controller = f"127.0.0.1:{free_port()}"
            # A setting `listeners` adds to the two that every broker has.
            listeners = [it.removeprefix("listeners=") for it in self.settings if it.startswith("listeners=")]
            listeners += [f"PLAINTEXT://127.0.0.1:{port}", f"CONTROLLER://{controller}"]
            places = [
                f"log.dirs={folder}/data",
                f"listeners={','.join(listeners)}",
                f"controller.quorum.voters=1@{controller}",
            ]
            config.write_text("\n".join([*SETTINGS, *self.settings, *places]))
            output(*java, "kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, "--config", config)
        return [*java, "kafka.Kafka", str(config)]

    def is_ready(self) -> bool:
        return "Kafka Server started" in self.log()

    def address(self) -> str:
        return f"127.0.0.1:{self.port}"
