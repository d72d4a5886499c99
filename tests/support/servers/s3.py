"""A real S3 server on loopback: rclone's, over a folder."""

import socket
import subprocess
from contextlib import asynccontextmanager

from sealflow.activities.programs import find_program
from sealflow.settings.config import Config
from tests.support.processes import free_port
from tests.support.runs import eventually


@asynccontextmanager
async def running_s3(folder):
    """Each folder in `folder` is a bucket. Gives the settings with which to reach them."""
    program, port = await find_program(Config.load(), "rclone", "rclone"), free_port()
    command = [
        program,
        "serve",
        "s3",
        folder,
        f"--addr=127.0.0.1:{port}",
        "--auth-key=tester,a-secret-key",
        "--config=",
    ]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            await eventually(listens)
            yield {
                "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
                "AWS_ACCESS_KEY_ID": "tester",
                "AWS_SECRET_ACCESS_KEY": "a-secret-key",
                "AWS_REGION": "us-east-1",
            }
        finally:
            server.kill()
