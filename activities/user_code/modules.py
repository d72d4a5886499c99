"""Imports a user's file that no entry of `sys.path` leads to."""

import importlib.util
import sys


def import_file(name: str, path: str) -> None:
    spec = importlib.util.spec_from_file_location(name, path)
    if not (spec and spec.loader):
        raise ImportError(f"{path} is not a Python file")
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
