"""Libraries that are slow to import, or come with an extra."""

import asyncio
import importlib
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.settings.extras import install_command, missing_extra

_imported: dict[str, Any] = {}


async def import_late(module: str, extra: str | None = None) -> Any:
    """A module, imported on a thread so that other runs go on meanwhile."""
    if module not in _imported:
        try:
            _imported[module] = await asyncio.to_thread(importlib.import_module, module)
        except ImportError as error:
            advice = f"this needs {module}: {install_command(extra)}" if extra else missing_extra(error)
            if advice is None:
                raise
            raise NodeError(advice, permanent=True) from None
    return _imported[module]
