"""The daemon's log: a JSON object on each line of stderr."""

import logging

from pythonjsonlogger.json import JsonFormatter


def start_logging() -> None:
    handler = logging.StreamHandler()
    names = {"levelname": "level", "message": "event"}
    handler.setFormatter(JsonFormatter(list(names), rename_fields=names, timestamp="time"))
    # Below warnings, libraries would log whole URLs, which may hold secrets.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("kraken_server").setLevel(logging.INFO)
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # stderr may be on the disk that is full
