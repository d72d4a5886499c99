"""A time-stamping authority whose replies `openssl ts` makes. Serve it with `stand_in(authority.stamp)`."""

import asyncio
import subprocess

from aiohttp import web

from sealflow.tracing.ledger.timestamps import read_authorities

_CONFIG = """[tsa]
default_tsa = ours
[ours]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
signer_digest = sha256
default_policy = 1.2.3.4.1
digests = sha256
clock_precision_digits = 3
ess_cert_id_alg = sha256
[signer]
extendedKeyUsage = critical,timeStamping
[root]
basicConstraints = critical,CA:true
"""


class Authority:
    def __init__(self, folder):
        folder.mkdir()
        self._folder, self.root = folder, folder / "root.pem"
        self.asked = 0
        self.fault = None
        """Given a true reply, it returns the response to send instead."""
        (folder / "tsa.cnf").write_text(_CONFIG)
        new = "req -x509 -config tsa.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        self._openssl(f"{new} -extensions root -subj /CN=Root -keyout root.key -out root.pem")
        signed = "-CA root.pem -CAkey root.key"
        self._openssl(f"{new} -extensions signer -subj /CN=Stamps -keyout signer.key -out signer.pem {signed}")
        self.roots = read_authorities(self.root.read_bytes())

    def _openssl(self, command, given=b""):
        return subprocess.run(
            ["openssl", *command.split()], cwd=self._folder, input=given, capture_output=True, check=True
        ).stdout

    def confirms(self, text, reply):
        """Whether OpenSSL takes the reply for this authority's stamp on the text."""
        (self._folder / "text").write_bytes(text)
        (self._folder / "reply").write_bytes(reply)
        return b"OK" in self._openssl("ts -verify -data text -in reply -CAfile root.pem")

    async def stamp(self, request):
        assert request.content_type == "application/timestamp-query"
        self.asked += 1
        command = "ts -reply -config tsa.cnf -queryfile /dev/stdin"
        reply = await asyncio.to_thread(self._openssl, command, await request.read())
        return self.fault(reply) if self.fault else web.Response(body=reply)
