"""schemathesis against a server's `/openapi.json`. For a longer search: `FUZZ_EXAMPLES=200 FUZZ_SEED=2`."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys

from sealflow.activities.programs import cache_folder
from sealflow.settings.config import Config

_FAMILIES = (
    r"/(api/(admin|connections|datasets|events|files|knowledge-bases|ledger|mcp|me|models|operators|session|v1"
    r"|workflows)\b|v1/|health|metrics|\.well-known)"
)
"""A new family of routes joins once someone has looked whether it calls outward."""
OUTWARD = r"/api/(admin/request-webhook|connections/.*/test|(datasets|knowledge-bases)/[^/]*/.*)$"
"""These reach only what is stored, so they are tried apart from the routes that could store a made-up address."""
_NAMES_A_PROVIDER = r"/api/workflows/build$"
"""Its body can name a provider that has an address of its own, so it is left out."""
INWARD = f"(?!{OUTWARD}|{_NAMES_A_PROVIDER}){_FAMILIES}"
_NEVER_ENDS = r"/feed$"


def _program():
    """In an environment of its own, as it needs another version of a library of ours."""
    if found := shutil.which("schemathesis"):
        return found
    folder = cache_folder(Config.load()) / "schemathesis-venv"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "bin/schemathesis").exists():
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([folder / "bin/pip", "install", "--quiet", "schemathesis>=4,<5"], check=True)
    return folder / "bin/schemathesis"


async def fuzz(api, folder, paths, known):
    """`known` gives path parameters real values, so that requests get past the look-up."""
    lines = ["[parameters]", *(f'"path.{name}" = "{value}"' for name, value in known.items())]
    # What deletes them would leave the rest nothing to find.
    lines += ["[[operations]]", 'include-method = "DELETE"', "enabled = false"] if known else []
    lines += [
        "[[operations]]",
        f"include-path-regex = '^(?!{paths})|{_NEVER_ENDS}'",
        "enabled = false",
    ]
    (folder / "schemathesis.toml").write_text("\n".join(lines))
    command = [await asyncio.to_thread(_program), "--no-color", "run", f"{api.url}/openapi.json"]
    command += ["--checks=not_a_server_error", f"--phases={os.environ.get('FUZZ_PHASES', 'fuzzing')}"]
    command += [f"--max-examples={os.environ.get('FUZZ_EXAMPLES', 2)}", f"--seed={os.environ.get('FUZZ_SEED', 1)}"]
    command += ["--generation-database=none", "--suppress-health-check=all", "--no-shrink", "--max-redirects=0"]
    command += ["--request-timeout=60", "-H", f"Authorization: Bearer {api.token}", "-H", f"X-Tenant-Id: {api.tenant}"]
    return await asyncio.to_thread(subprocess.run, command, cwd=folder, capture_output=True, text=True)
