"""The traces that every verifier is held to: the one in Python, and the one in the browser."""

from hashlib import sha256

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from msgspec.structs import replace

from sealflow.store.keys.roots.interface import plain_signature
from sealflow.store.keys.roots.worker_keys import CertifiedKeys
from sealflow.tracing import SignedExecutionTrace, SigningKeys
from sealflow.tracing.key_files import public_key_of
from sealflow.tracing.keys import Signer
from sealflow.tracing.lines import commitment, timestamp
from tests.support.processes import SIGNING_SECRET
from tests.support.stress.forgery import KEYS, sealed

FLOW = b'{"type":"flow","version":0,"flow":{}}'
DIGEST = sha256(FLOW).hexdigest()
SALT = '"salt":"' + "5a" * 16 + '"'


def event(seq, kind="note", public="", private=SALT + "}", run_id="run-1"):
    return f'{{"seq":{seq},"type":"{kind}","executionId":"{run_id}",{public}\t{private}'.encode()


START = event(0, "execution_start", f'"flowDigest":"{DIGEST}",', SALT + ',"input":{"name":"Zoë 陈"}}')
EVENTS = [START, event(1, private=SALT + ',"output":[1,2.5,null]}'), event(2), event(3, "execution_complete")]
TRACE = sealed(EVENTS, attachments=[FLOW])
SEAL = TRACE.splitlines()[-1]


def with_second(line):
    """Sealed correctly, so that only the check on the line itself can refuse it."""
    return sealed([START, line, *EVENTS[2:]])


def under_seal(*lines, seal=SEAL):
    return b"\n".join([*lines, seal, b""])


def hidden(line):
    public, _, private = line.partition(b"\t")
    return b'%b\t"redacted":"%b"}' % (public, commitment(private))


def holding(value):
    return with_second(event(1, private=f'{SALT},"output":{value}}}'))


class SoftwareRoot:
    def __init__(self, seed):
        self._private = ec.derive_private_key(seed, ec.SECP256R1())
        self.public = public_key_of(self._private.public_key())

    def sign(self, message):
        return plain_signature(self.public, self._private.sign(message, ec.ECDSA(SHA256())))


ROOT_KEY = SoftwareRoot(1234567)
WORKER = CertifiedKeys(SIGNING_SECRET, [], ROOT_KEY, 86_400)
CERTIFIED = sealed(EVENTS, keys=WORKER)
CERTIFICATE = SignedExecutionTrace.parse(CERTIFIED.splitlines()[-1]).certificate


def by_thief(*, at=None, worker=WORKER, **changed):
    """Sealed by someone who has the secret and a worker's key, and so can date a seal and edit its certificate."""
    thief, signer = SigningKeys(SIGNING_SECRET), worker.signer(timestamp())
    thief.signer = lambda _: Signer(ROOT_KEY.public.key_id, signer.sign, replace(signer.certificate, **changed))
    seal = SignedExecutionTrace.parse(SEAL)._replace(signed_at=at or timestamp())
    return under_seal(*EVENTS, seal=seal.signed(thief).line())


TRUSTED = [KEYS.public, ROOT_KEY.public]
SAVED_ELSEWHERE = {
    "windows": TRACE.replace(b"\n", b"\r\n"),
    "byte-order mark": b"\xef\xbb\xbf" + TRACE,
    "empty lines": TRACE.replace(b"\n", b"\n\r\n"),
    "blank last line": TRACE + b" \r\n",
    "no last line end": TRACE[:-1],
    "captured stream": under_seal(*EVENTS),
    "PowerShell": b"\xff\xfe" + TRACE.decode().replace("\n", "\r\n").encode("utf-16-le"),
    "big-endian UTF-16": b"\xfe\xff" + TRACE.decode().encode("utf-16-be"),
}
SPELLINGS = ['{"a": "\\u00e9\\/"}', "1E400", "-0", "1" * 60, '"\\ud800"', "[" * 300 + "]" * 300, '{"__proto__":1}']
DAMAGED = {
    "empty": (b"", "seal", None),
    "altered value": (TRACE.replace(b"2.5", b"2.6"), "hash", None),
    "dropped event": (under_seal(START, *EVENTS[2:]), "sequence", 1),
    "dropped last event": (under_seal(*EVENTS[:3]), "count", None),
    "repeated event": (under_seal(START, EVENTS[1], *EVENTS[1:]), "sequence", 2),
    "swapped events": (under_seal(START, EVENTS[2], EVENTS[1], EVENTS[3]), "sequence", 1),
    "foreign event": (with_second(event(1, run_id="run-2")), "run", 1),
    "cut before the seal": (TRACE.removesuffix(SEAL + b"\n"), "seal", None),
    "cut in an event": (TRACE[: TRACE.index(b"2.5")], "line", 1),
    "cut in the seal": (TRACE[:-20], "seal", None),
    "swapped flow": (TRACE.replace(b'"flow":{}', b'"flow":{"a":1}'), "attachment", None),
    "repeated flow": (FLOW + b"\n" + TRACE, "attachment", None),
    "not a flow": (b'{"type":"note"}\n' + TRACE, "attachment", None),
    "late flow": (under_seal(*EVENTS, FLOW), "seal", None),
    "another run's seal": (sealed(EVENTS, run_id="run-2"), "run", None),
    "relabelled tenant": (TRACE.replace(b'"default"', b'"acme"'), "signature", None),
    "another key": (sealed(EVENTS, keys=SigningKeys("another secret, which is long enough")), "key", None),
    "spaced seal": (under_seal(*EVENTS, seal=SEAL.replace(b',"state"', b', "state"')), "seal", None),
    "escaped seal": (under_seal(*EVENTS, seal=SEAL.replace(b"default", b"\\u0064efault")), "seal", None),
    "padded count": (under_seal(*EVENTS, seal=SEAL.replace(b'Count":4', b'Count":04')), "seal", None),
    "after the seal": (TRACE + SEAL, "seal", None),
    "open seal": (sealed(EVENTS[:2], final=False), "open", None),
    "final without an ending": (sealed(EVENTS[:2]), "ending", None),
    "after the ending": (sealed([*EVENTS, event(4, "execution_error")]), "ending", 4),
    "no start": (sealed([event(0), event(1, "execution_complete")]), "start", 0),
    "redacted": (under_seal(START, hidden(EVENTS[1]), *EVENTS[2:]), "redaction", 1),
    "typed seal": (with_second(event(1, "seal")), "type", 1),
    "typed flow": (with_second(event(1, "flow")), "type", 1),
    "seq true": (with_second(event("true")), "sequence", 1),
    "seq 1.0": (with_second(event("1.0")), "sequence", 1),
    "two tabs": (holding("\t1"), "line", 1),
    "tab inside a value": (with_second(event(1, public='"a":{"b":1,', private=SALT + "}}")), "json", 1),
    "public salt": (with_second(event(1, public='"s\\u0061lt":"",')), "line", 1),
    "public redacted": (with_second(event(1, public='"redacted":"",')), "line", 1),
    "no salt": (with_second(event(1, private='"output":1}')), "line", 1),
    "salted and redacted": (with_second(event(1, private=SALT + ',"redacted":""}')), "line", 1),
    "redacted and more": (with_second(hidden(EVENTS[1])[:-1] + b',"output":1}'), "line", 1),
    "key in both parts": (with_second(event(1, private=SALT + ',"type":"other"}')), "line", 1),
    "repeated key": (holding('[{"a":1,"a":1}]'), "json", 1),
    "repeated key, escaped": (holding('{"a":1,"\\u0061":2}'), "json", 1),
    "NaN": (holding("NaN"), "json", 1),
    "endless nesting": (holding("[" * 200_000), "json", 1),
    "not UTF-8": (with_second(event(1, private=SALT + ',"output":"é"}').replace(b"\xc3", b"\xff")), "json", 1),
    "cut UTF-16": (SAVED_ELSEWHERE["PowerShell"][:-1], "line", None),
    "seal that is not UTF-8": (TRACE.replace(b'"default"', b'"d\xffefault"'), "seal", None),
    "second byte-order mark": (with_second(b"\xef\xbb\xbf" + EVENTS[1]), "line", 1),
    "reformatted": (TRACE.replace(b"\t", b""), "line", 0),
    "another root": (sealed(EVENTS, keys=CertifiedKeys(SIGNING_SECRET, [], SoftwareRoot(7), 60)), "key", None),
    "uncertified key": (by_thief(worker=CertifiedKeys(SIGNING_SECRET, [], SoftwareRoot(7), 60)), "certificate", None),
    "prolonged certificate": (by_thief(not_after="2999-01-01T00:00:00.000Z"), "certificate", None),
    "dated after the certificate": (by_thief(at="2999-01-01T00:00:00.000Z"), "certificate", None),
    "dated before the certificate": (by_thief(at="2001-01-01T00:00:00.000Z"), "certificate", None),
    "altered certificate": (CERTIFIED.replace(CERTIFICATE.mac.encode(), b"0" * 64), "signature", None),
    "spaced certificate": (CERTIFIED.replace(b',"notAfter"', b', "notAfter"'), "seal", None),
    "certificate in the first format": (CERTIFIED.replace(b"trace/2", b"trace/1"), "seal", None),
    "second format without one": (TRACE.replace(b"trace/1", b"trace/2"), "seal", None),
}
"""By name: the trace, the check that it fails, and the event at which it does."""
