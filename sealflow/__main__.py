"""The `sealflow` command, and `python -m sealflow`."""

import os
import sys
import threading

from sealflow.cli.main import main


def command() -> None:
    try:
        status = main()
    except ModuleNotFoundError as error:
        if error.name not in ("fcntl", "resource", "uvloop"):
            raise
        sys.exit("sealflow: this command needs Linux or macOS. On Windows, use WSL")
    if any(thread.name.startswith("sealflow-tool") for thread in threading.enumerate()):
        from sealflow.activities.user_code.threads import has_running_threads

        if has_running_threads():
            # A tool that was cancelled or timed out cannot be stopped, and Python would wait for its thread.
            sys.stderr.flush()
            os._exit(status)
    sys.exit(status)


if __name__ == "__main__":
    command()
