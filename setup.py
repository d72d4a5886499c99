"""Lists the packages, which setuptools cannot find in folders that are mapped to other names, and builds the page."""

import runpy
import shutil
import tempfile
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

FOLDERS = (
    "activities",
    "cli",
    "flows",
    "replay",
    "service",
    "settings",
    "store",
    "supervision",
    "tracing",
    "workflows",
)


class BuildWithDashboard(build_py):
    """Without Node the wheel carries the dashboard's sources instead, and the first visit to the page builds them."""

    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        bundling, sources = runpy.run_path("service/page/bundling.py"), Path("dashboard")
        page = Path(self.build_lib, "sealflow", "service", "page")
        for left_over in ("built", "sources"):
            shutil.rmtree(page / left_over, ignore_errors=True)
        try:
            if node := bundling["usable_node"]():
                with tempfile.TemporaryDirectory() as workshop:
                    shutil.copytree(bundling["bundle"](node, sources, Path(workshop)), page / "built")
                return
        except OSError as error:
            self.warn(f"the dashboard is left to be built on first use: {error}")
        bundling["copy_sources"](sources, page / "sources")


setup(
    cmdclass={"build_py": BuildWithDashboard},
    packages=[
        "sealflow",
        *(f"sealflow.{folder}" for folder in FOLDERS),
        *(f"sealflow.{folder}.{inner}" for folder in FOLDERS for inner in find_packages(folder)),
    ],
)
