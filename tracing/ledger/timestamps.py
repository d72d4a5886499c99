"""Time-stamps of a ledger's checkpoints by an outside authority (RFC 3161)."""

import base64
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from sealflow.tracing.ledger.entries import Entry

if TYPE_CHECKING:
    from cryptography.x509 import Certificate
    from rfc3161_client import TimeStampRequest


def stamped_text(tenant: str, size: int, root: str) -> bytes:
    """What the authority is asked to stamp. It leaves out the signature, so a stamp outlives the ledger's key."""
    return f"sealflow-ledger/1\n{tenant}\n{size}\n{root}\n".encode()


def stamp_request(text: bytes) -> "TimeStampRequest":
    from rfc3161_client import HashAlgorithm, TimestampRequestBuilder

    return TimestampRequestBuilder().data(text).hash_algorithm(HashAlgorithm.SHA256).build()


def time_granted(request: "TimeStampRequest", reply: bytes) -> datetime:
    """Return the time in an authority's reply, or raise ValueError. Who signed it is for the auditor to check."""
    from rfc3161_client import decode_timestamp_response

    try:
        response = decode_timestamp_response(reply)
    except ValueError:
        raise ValueError("its reply is no time-stamp") from None
    if response.status != 0:
        raise ValueError(f"it refused, with the status {response.status}: {' '.join(response.status_string)[:200]}")
    if (response.tst_info.nonce, response.tst_info.message_imprint.message) != (
        request.nonce,
        request.message_imprint.message,
    ):
        raise ValueError("its reply is to another request")
    return response.tst_info.gen_time


def instant(moment: datetime) -> str:
    """Write a time as the ledger does, so that times compare as text. One without a zone is in UTC."""
    moment = moment.astimezone(UTC) if moment.tzinfo else moment
    return moment.replace(tzinfo=None).isoformat(timespec="milliseconds") + "Z"


def read_authorities(data: bytes) -> "list[Certificate]":
    """Parse the root certificates of authorities, in PEM or DER. Raises ValueError."""
    from cryptography.x509 import load_der_x509_certificate, load_pem_x509_certificates

    # PEM is ASCII, so this also reads a file that was saved as UTF-16.
    if b"-----BEGIN" in (text := data.replace(b"\x00", b"")):
        return load_pem_x509_certificates(text[text.index(b"-----BEGIN") :])
    return [load_der_x509_certificate(data)]


def stamped_time(entry: Entry, tenant: str, authorities: "Sequence[Certificate]") -> datetime:
    """Return the time that a trusted authority gave a `timestamp` entry's checkpoint. Raises ValueError."""
    from rfc3161_client import VerificationError, VerifierBuilder, decode_timestamp_response

    text = stamped_text(tenant, entry.field("size", int), entry.field("root", str))
    response = decode_timestamp_response(base64.b64decode(entry.field("response", str)))
    try:
        VerifierBuilder(roots=list(authorities)).build().verify_message(response, text)
    except VerificationError as error:
        raise ValueError(error) from None
    return response.tst_info.gen_time
