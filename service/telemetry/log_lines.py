"""The process's own log on stderr, as text or as one JSON object a line."""

import json
import logging
from collections.abc import Mapping
from datetime import UTC, datetime

from sealflow.flows.errors import SealflowError

_LEVELS = ("debug", "info", "warning", "error")


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {"time": time, "level": record.levelname.lower(), "logger": record.name, "message": record.getMessage()}
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry | getattr(record, "fields", {}))


def configure_logging(env: Mapping[str, str]) -> None:
    style, level = env.get("SEALFLOW_LOG_FORMAT") or "text", (env.get("SEALFLOW_LOG_LEVEL") or "warning").lower()
    if style not in ("text", "json"):
        raise SealflowError(f"SEALFLOW_LOG_FORMAT must be text or json, not '{style}'")
    if level not in _LEVELS:
        raise SealflowError(f"SEALFLOW_LOG_LEVEL must be one of {', '.join(_LEVELS)}, not '{level}'")
    handler = logging.StreamHandler()
    handler.setFormatter(
        _JsonFormatter() if style == "json" else logging.Formatter("%(levelname)s %(name)s: %(message)s")
    )
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(style == "json")
    # Only ours: at their lower levels, libraries log URLs and bodies that may hold secrets.
    logging.getLogger("sealflow").setLevel(level.upper())
    logging.getLogger("temporalio").setLevel(logging.ERROR)


def announcement(env: Mapping[str, str], message: str) -> str:
    """What a server says whatever the level is, in the log's format."""
    record = logging.LogRecord("sealflow", logging.INFO, "", 0, message, None, None)
    return _JsonFormatter().format(record) if env.get("SEALFLOW_LOG_FORMAT") == "json" else message
