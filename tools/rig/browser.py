"""The programs that read what the HTTP server serves."""

from .catalog import Program

PROGRAMS: dict[str, Program] = {}
