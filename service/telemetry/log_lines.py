"""The process's own log on stderr, as text or as one JSON object a line."""

import json
import logging
from datetime import UTC, datetime

from sealflow.settings.config import Config


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {"time": time, "level": record.levelname.lower(), "logger": record.name, "message": record.getMessage()}
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry | getattr(record, "fields", {}))


def configure_logging(config: Config) -> None:
    is_json = config.log_format == "json"
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if is_json else logging.Formatter("%(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(is_json)
    # Only our logger gets the level: at lower levels, libraries log URLs and bodies that may hold secrets.
    logging.getLogger("sealflow").setLevel(config.log_level.upper())
    logging.getLogger("temporalio").setLevel(logging.ERROR)


def announcement(config: Config, message: str) -> str:
    """Format a start-up message in the log's format. Such a message is printed at every log level."""
    record = logging.LogRecord("sealflow", logging.INFO, "", 0, message, None, None)
    return _JsonFormatter().format(record) if config.log_format == "json" else message
