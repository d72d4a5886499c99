"""Builds the dashboard with Node. `setup.py` runs this file too, so it uses the standard library alone."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

OLDEST_NODE = 20
_SECONDS = 300


def usable_node(search_path: str | None = None) -> Path | None:
    """Return the Node on PATH, if it is new enough and has npm."""
    node = shutil.which("node", path=search_path)
    if not (node and shutil.which("npm", path=search_path)):
        return None
    major = subprocess.run([node, "--version"], capture_output=True, text=True).stdout.lstrip("v").partition(".")[0]
    return Path(node) if major.isdecimal() and int(major) >= OLDEST_NODE else None


def _sources(folder: Path) -> list[Path]:
    inner = sorted(path for path in (folder / "src").rglob("*") if path.is_file())
    return [path.relative_to(folder) for path in (folder / "package.json", *sorted(folder.glob("*.mjs")), *inner)]


def fingerprint(folder: Path) -> str:
    parts = (b"%b\0%b\0" % (bytes(path), (folder / path).read_bytes()) for path in _sources(folder))
    return hashlib.sha256(b"".join(parts)).hexdigest()


def copy_sources(folder: Path, target: Path) -> None:
    shutil.rmtree(target / "src", ignore_errors=True)
    for path in _sources(folder):
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / path, target / path)


def run_node(node: Path, folder: Path, *command: str) -> None:
    """Run a command with this Node on PATH. Raises OSError with the end of the command's output."""
    env = os.environ | {"PATH": f"{node.parent}{os.pathsep}{os.environ.get('PATH', '')}"}
    try:
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise OSError(str(error)) from None
    if done.returncode:
        raise OSError(f"`{' '.join(command)}` failed: {(done.stdout + done.stderr).strip()[-3000:]}")


def install_packages(node: Path, folder: Path, *options: str) -> None:
    quiet = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock", "--no-update-notifier")
    run_node(node, folder, "npm", "install", "--prefer-offline", "--fetch-retries=0", *quiet, *options)


def bundle(node: Path, folder: Path, build_dir: Path) -> Path:
    """Build a copy of the sources in `build_dir`, and return the folder of the result."""
    copy_sources(folder, build_dir)
    install_packages(node, build_dir, "--omit=dev")
    for script in ("build.mjs", "build-verifier.mjs"):
        run_node(node, build_dir, "node", script)
    return build_dir / "dist"
