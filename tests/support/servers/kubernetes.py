"""A real Kubernetes API server and etcd on loopback. Nothing schedules or runs pods, so tests report their state."""

import asyncio
import ssl
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

import aiohttp
import pytest
from aiohttp import web

from sealflow.activities.programs import find_program
from sealflow.flows.errors import Unavailable
from sealflow.settings.config import Config
from tests.support.processes import free_port
from tests.support.runs import eventually
from tests.support.servers.certificates import new_certificate

TOKEN = "a-token-for-kubernetes"
NODE = "the-node"


class Cluster:
    def __init__(self, session, url, certificate):
        self.session, self.url = session, url
        auth = {"type": "bearer", "token": TOKEN}
        self.connection = {"kind": "http", "baseUrl": url, "auth": auth, "caCertificate": certificate.file.read_text()}

    async def ask(self, method, path, body=None):
        """The reply's JSON, or None for a 404."""
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        async with self.session.request(method, self.url + path, json=body, headers=headers) as reply:
            assert reply.status < 300 or reply.status == 404, await reply.text()
            return None if reply.status == 404 else await reply.json()

    async def is_ready(self):
        with suppress(aiohttp.ClientError):
            async with self.session.get(f"{self.url}/readyz") as reply:
                return reply.status == 200
        return False


@contextmanager
def _running(command, log):
    """The shell ends the program when its standard input closes, which it does however the test process ends."""
    supervised = ["/bin/sh", "-c", '"$@" </dev/null & read _; kill -9 $!; wait', "sh", *map(str, command)]
    with log.open("wb") as output, subprocess.Popen(supervised, stdin=subprocess.PIPE, stdout=output, stderr=output):
        yield


@asynccontextmanager
async def _kubelet(certificate):
    """Serves the logs of containers, which the API server asks a node for. Gives its port."""

    async def log(request):
        return web.Response(text=f"42 from {request.match_info['container']}\n")

    application = web.Application()
    application.router.add_get("/containerLogs/{namespace}/{pod}/{container}", log)
    runner = web.AppRunner(application, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=certificate.for_server).start()
    try:
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


@asynccontextmanager
async def running_cluster(folder):
    try:
        wanted = (("etcd", "etcd"), ("kube-apiserver", "kubernetes-server"))
        etcd, api_server = await asyncio.gather(*(find_program(Config.load(), *each) for each in wanted))
    except Unavailable as error:
        pytest.skip(str(error))
    certificate, port = new_certificate(folder), free_port()
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens.csv").write_text(f"{TOKEN},tests,1,system:masters\n")
    for_etcd = {"data-dir": folder / "etcd", "unsafe-no-fsync": "true", "initial-cluster": f"default={peer}"}
    for_etcd |= dict.fromkeys(("listen-client-urls", "advertise-client-urls"), store)
    for_etcd |= dict.fromkeys(("listen-peer-urls", "initial-advertise-peer-urls"), peer)
    for_api = {"etcd-servers": store, "secure-port": port, "token-auth-file": folder / "tokens.csv"}
    for_api |= {
        "tls-cert-file": certificate.file,
        "service-account-issuer": "tests",
        "endpoint-reconciler-type": "none",
    }
    for_api |= dict.fromkeys(("bind-address", "advertise-address"), "127.0.0.1")
    keys = ("tls-private-key-file", "service-account-key-file", "service-account-signing-key-file")
    for_api |= dict.fromkeys(keys, certificate.key_file)
    async with AsyncExitStack() as stack:
        for program, options in ((etcd, for_etcd), (api_server, for_api)):
            command = [program, *(f"--{name}={value}" for name, value in options.items())]
            stack.enter_context(_running(command, folder / f"{program.name}.log"))
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=certificate.file))
        session = aiohttp.ClientSession(connector=connector, headers={"Authorization": f"Bearer {TOKEN}"})
        cluster = Cluster(await stack.enter_async_context(session), f"https://127.0.0.1:{port}", certificate)
        await eventually(cluster.is_ready, seconds=200)
        endpoints = {"kubeletEndpoint": {"Port": await stack.enter_async_context(_kubelet(certificate))}}
        status = {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}], "daemonEndpoints": endpoints}
        await cluster.ask("POST", "/api/v1/nodes", {"metadata": {"name": NODE}, "status": status})
        yield cluster
