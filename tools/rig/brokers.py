"""RabbitMQ, Redis, NATS and ClickHouse."""

from .catalog import Program

PROGRAMS: dict[str, Program] = {}
