"""A real SMTP server that demands STARTTLS, and a password or a token."""

import asyncio
import email
import email.policy
from base64 import b64decode
from contextlib import asynccontextmanager

from aiosmtpd.smtp import SMTP, AuthResult

from tests.support.servers.certificates import new_certificate

USER, PASSWORD = "bot@example.com", "a-password-for-mail"
TOKEN = "an-access-token-for-mail"


class Mailbox:
    def __init__(self):
        self.envelopes = []
        self.hangs_up = False

    async def auth_XOAUTH2(self, server, arguments):
        is_known = b64decode(arguments[1]) == f"user={USER}\1auth=Bearer {TOKEN}\1\1".encode()
        return AuthResult(success=is_known, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        self.message = envelope.message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        if self.hangs_up:
            server.transport.abort()
        return "250 OK"


@asynccontextmanager
async def mail_server(folder):
    """Gives its Mailbox, with its `port` and `certificate`."""
    box = Mailbox()
    box.certificate = new_certificate(folder)

    def authenticate(server, session, envelope, mechanism, given):
        return AuthResult(success=(given.login, given.password) == (USER.encode(), PASSWORD.encode()), handled=False)

    def protocol():
        demands = {"require_starttls": True, "auth_required": True, "authenticator": authenticate}
        return SMTP(box, hostname="mail", tls_context=box.certificate.for_server, **demands)

    server = await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0)
    box.port = server.sockets[0].getsockname()[1]
    try:
        yield box
    finally:
        server.close()
