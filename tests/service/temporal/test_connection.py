"""An outside Temporal behind a gateway that demands TLS, a client certificate and an API key."""

import subprocess

import pytest

from sealflow import Sealflow
from sealflow.flows.errors import Unavailable
from sealflow.service.temporal import polling as temporal_worker
from sealflow.service.temporal.embedded import EmbeddedTemporal
from sealflow.settings.config import Config
from tests.support.flows import chain, node
from tests.support.runs import run_to_end
from tests.support.servers.nginx import nginx


def certificate(folder, name, *options):
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
async def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    certificate(folder, "ca")
    for name in ("server", "client"):
        extensions = ["-addext", "subjectAltName=DNS:temporal.test", "-addext", "basicConstraints=CA:FALSE"]
        certificate(folder, name, "-CA", "ca.crt", "-CAkey", "ca.key", *extensions)
    config = Config.load(folder / "elsewhere")
    config.make_data_dir()
    server = EmbeddedTemporal(config)
    block = (
        f"ssl_certificate {folder}/server.crt; ssl_certificate_key {folder}/server.key;"
        f"ssl_client_certificate {folder}/ca.crt; ssl_verify_client on;"
        'location / { if ($http_authorization != "Bearer the-api-key") { return 401; }'
        f"grpc_pass grpc://{await server.start()}; }}"
    )
    async with nginx(folder, block, "ssl http2") as port:
        yield {
            "SEALFLOW_TEMPORAL_ADDRESS": f"127.0.0.1:{port}",
            "SEALFLOW_TEMPORAL_API_KEY": "the-api-key",
            "SEALFLOW_TEMPORAL_TLS_CA": f"{folder}/ca.crt",
            "SEALFLOW_TEMPORAL_TLS_CERT": f"{folder}/client.crt",
            "SEALFLOW_TEMPORAL_TLS_KEY": f"{folder}/client.key",
            "SEALFLOW_TEMPORAL_TLS_SERVER_NAME": "temporal.test",
        }
    await server.stop()


async def test_a_flow_runs_through_it(gateway, tmp_path):
    async with Sealflow(tmp_path / "data", settings=gateway) as app:
        assert (await run_to_end(app, chain(node("a", "text"), settings={"fuse": False}), {"n": 1})).output == {"n": 1}


@pytest.mark.parametrize(
    "wrong",
    [
        {"SEALFLOW_TEMPORAL_API_KEY": "another-key"},
        {"SEALFLOW_TEMPORAL_TLS_CERT": "", "SEALFLOW_TEMPORAL_TLS_KEY": ""},
        {"SEALFLOW_TEMPORAL_TLS_SERVER_NAME": "another.test"},
        {"SEALFLOW_TEMPORAL_NAMESPACE": "absent"},
    ],
)
async def test_a_wrong_setting_is_reported_at_the_start(gateway, tmp_path, monkeypatch, wrong):
    monkeypatch.setattr(temporal_worker, "_CONNECT_SECONDS", 0.2)
    with pytest.raises(Unavailable, match=r"cannot use Temporal at 127\.0\.0\.1"):
        await Sealflow(tmp_path / "data", settings=gateway | wrong).__aenter__()
