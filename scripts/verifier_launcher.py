"""Starts `sealflow-verify`. Its wheel has this file as `sealflow_verify/__init__.py`.

The code and its libraries are beside this file, so it needs nothing else and clashes with nothing that is installed.
Their Python is in one ZIP file. Python cannot load extension modules from that, so those are in a folder.
"""

import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import spec_from_loader
from pathlib import Path

_HERE = Path(__file__).parent


class _ExtensionFinder:
    def __init__(self) -> None:
        self._files = {path.stem: str(path) for path in (_HERE / "native").iterdir()}

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return spec_from_loader(name, ExtensionFileLoader(name, self._files[name])) if name in self._files else None


# The processes that share the checks of a large export import this module too, and do not call `main`.
sys.path.insert(0, str(_HERE / "python.zip"))
sys.meta_path.insert(0, _ExtensionFinder())


def main() -> int:
    from sealflow.cli import verifier

    return verifier.main()
