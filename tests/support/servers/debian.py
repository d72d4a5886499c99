"""Programs that conda-forge lacks come from Debian's packages, where the tests may install them."""

import fcntl
import os
import shutil
import subprocess


def install_from_apt(package):
    """One broken source fails `update` and still leaves Debian's list, so the caller checks the outcome."""
    if not (shutil.which("apt-get") and os.geteuid() == 0):
        return
    apt = ["apt-get", "--quiet", "--yes", "-o", "DPkg::Lock::Timeout=300", "-o", "Acquire::Retries=3"]
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    # apt waits for dpkg's lock, but not for those on its lists and its downloads.
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for step in (["update"], ["install", "--no-install-recommends", package]):
            subprocess.run([*apt, *step], env=env, stdin=subprocess.DEVNULL)
