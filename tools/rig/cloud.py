"""Stand-ins for the services of AWS and Google Cloud."""

from .catalog import Program

PROGRAMS: dict[str, Program] = {}
