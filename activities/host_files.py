"""Files of this machine that a flow may name, such as a client certificate."""

import os

from sealflow.activities.errors import NodeError
from sealflow.settings.config import Config


def allowed_file(config: Config, path: str) -> str:
    """The real path of a file, if whoever runs sealflow has listed it."""
    real = _real(path)
    if real not in map(_real, config.allow_files):
        raise NodeError(f"a flow may not read {path}: add it to SEALFLOW_ALLOW_FILES", permanent=True)
    return real


def _real(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))
