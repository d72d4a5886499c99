"""Imports the users' Python that `--app` names."""

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path

from sealflow.activities.user_code import modules
from sealflow.flows.errors import SealflowError
from sealflow.settings.extras import missing_extra

_imported: set[str] = set()


def import_apps(apps: Iterable[str]) -> None:
    for app in apps:
        if app in _imported:
            continue
        if app.endswith(".py") and not os.path.exists(app):
            missing = Path(app).absolute()
            raise SealflowError(f"cannot import --app {app}: there is no file {missing}: check the name and the folder")
        try:
            with redirect_stdout(sys.stderr):
                _import(app)
        except Exception as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "importlib" not in frame.filename]
            ours = (__file__, modules.__file__)
            where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames[-1].filename not in ours else ""
            is_framework = getattr(error, "name", None) in ("langgraph", "pydantic_ai")
            cause = (is_framework and missing_extra(error)) or f"{type(error).__name__}: {error}"
            raise SealflowError(f"cannot import --app {app}: {cause}{where}") from None
        _imported.add(app)


def _import(app: str) -> None:
    path = Path(app).absolute()
    if path.suffix != ".py":
        sys.path.append(str(Path.cwd()))
        importlib.import_module(app)
        return
    # The folder goes last on the path, so the app finds its sibling modules and none of them shadows a library.
    sys.path.append(str(path.parent))
    found = importlib.util.find_spec(path.stem) if path.stem.isidentifier() else None
    if found and found.origin == str(path):
        importlib.import_module(path.stem)
    else:
        modules.import_file(f"sealflow_app_{len(sys.modules)}", str(path))
