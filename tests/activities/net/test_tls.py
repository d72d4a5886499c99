"""What one connection does to TLS and to the outbound guard stays with that connection."""

import asyncio
import ssl

import httpcore2
import pytest

from sealflow.activities.net.tls import Trust
from tests.support.connections import Tenant
from tests.support.people import new_tenant
from tests.support.servers.certificates import new_certificate
from tests.support.stand_ins.mcp_server import new_server, served


async def verdict_on(tenant, **connection):
    await tenant.connect("it", **connection)
    return await tenant.api.ok("POST", "/api/connections/it/test")


async def test_an_oracle_connection_leaves_other_tenants_host_name_checks_on(api, tenant, tmp_path, settings):
    await settings(SEALFLOW_ALLOW_HOSTS="127.0.0.1,localhost")
    certificate, received = new_certificate(tmp_path), []

    async def listen(reader, writer):
        received.append(await reader.read(4096))
        writer.close()

    async with await asyncio.start_server(listen, "127.0.0.1", 0, ssl=certificate.for_server) as server:
        port, trust = server.sockets[0].getsockname()[1], {"caCertificate": certificate.file.read_text()}
        oracle = {"kind": "oracle", "host": "127.0.0.1", "port": port, "database": "d", "user": "u", "password": "p"}
        assert not (await verdict_on(Tenant(new_tenant(api)), **oracle, **trust))["ok"]

        # The certificate is for the address, and not for this name.
        url, auth = f"https://localhost:{port}", {"type": "bearer", "token": "the-tenants-token"}
        for connection in ({"kind": "http", "baseUrl": url}, {"kind": "mcp", "url": url}):
            assert "Hostname mismatch" in (await verdict_on(tenant, **connection, **trust, auth=auth))["message"]
    assert b"the-tenants-token" not in b"".join(received)


@pytest.mark.parametrize(("kind", "address"), [("http", "baseUrl"), ("mcp", "url")])
async def test_authorities_are_loaded_once_for_many_requests(tenant, tmp_path, monkeypatch, kind, address):
    file, key_file = new_certificate(tmp_path)
    loads, load = [], ssl.create_default_context
    async with served(new_server(), ssl_certfile=file, ssl_keyfile=key_file) as url:
        monkeypatch.setattr(ssl, "create_default_context", lambda **given: loads.append(given) or load(**given))
        for _ in range(3):
            assert (await verdict_on(tenant, kind=kind, caCertificate=file.read_text(), **{address: url}))["ok"]
    assert len(loads) == 1


async def test_no_request_is_made_if_httpx_ignores_the_guards_hook(tenant, service, monkeypatch):
    def ignoring_the_hook(pool, origin):
        return httpcore2.AsyncHTTPConnection(origin)

    monkeypatch.setattr(httpcore2.AsyncConnectionPool, "create_connection", ignoring_the_hook)
    verdict = await verdict_on(tenant, kind="mcp", url=service.url)
    assert "the outbound guard cannot" in verdict["message"]
    assert not service.requests


async def test_a_private_authority_is_not_held_to_the_strict_rules_of_newer_pythons(tmp_path, monkeypatch):
    def strict(create=ssl.create_default_context, **given):
        context = create(**given)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    authority = new_certificate(tmp_path).file
    monkeypatch.setattr(ssl, "create_default_context", strict)
    trusts = (Trust(), Trust(authority.read_text()), Trust(ca_file=str(authority)))
    contexts = [await trust.new_context() for trust in trusts]
    assert [ssl.VERIFY_X509_STRICT in context.verify_flags for context in contexts] == [True, False, False]
    assert all(context.check_hostname and context.verify_mode == ssl.CERT_REQUIRED for context in contexts)
