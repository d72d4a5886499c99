"""What an approver signs, and the check of a signature, against OpenSSH's own program."""

import json
import random
import subprocess
from base64 import b64decode, b64encode
from hashlib import sha256, sha512

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from sealflow.service.client.ssh_signing import ssh_signature
from sealflow.tracing.approvers.algorithms import BadSignature
from sealflow.tracing.approvers.key_list import ApproverKeys, line_for
from sealflow.tracing.approvers.keys import ApproverKey
from sealflow.tracing.approvers.ssh import NAMESPACE
from sealflow.tracing.approvers.statements import statement
from tests.support.signers import Passkey, new_ssh_key, ssh_keygen

REQUEST = {"nodeId": "pay", "path": "each:3", "approvalId": "a1", "digest": "d1", "message": "Pay Zoë?"}
SIGNED = statement("acme", "r1", REQUEST, "ada", approved=True)


def armoured(data):
    return f"-----BEGIN SSH SIGNATURE-----\n{b64encode(data).decode()}\n-----END SSH SIGNATURE-----\n"


def strings(*parts):
    return b"".join(len(part).to_bytes(4) + part for part in parts)


def test_the_statement_keeps_its_bytes():
    request = REQUEST | {"toolName": "pay", "arguments": {"to": "x\u202e\x1b[2J\x7f\U000e0041", "amount": 1e4, "n": []}}
    assert statement("acme", "r1", request, "ada", approved=False).decode().splitlines() == [
        *("sealflow-decision/1", 'tenant: "acme"', 'run: "r1"', 'node: "each:3/pay"', 'request: "a1"', 'digest: "d1"'),
        *('message: "Pay Zoë?"', 'tool: "pay"', "arguments: {", '  "amount": 10000.0,', '  "n": [],'),
        *(r'  "to": "x\u202e\u001b[2J\u007f\udb40\udc41"', "}", 'approver: "ada"', 'verdict: "reject"'),
    ]


def test_no_message_adds_a_line_to_the_statement_or_is_changed_by_it():
    dice = random.Random(1)
    pieces = ["\n", "\r", '"', "\\", "\u2028", "\x85", "\x0c", "\\u202e", "\u202e", 'verdict: "approve"', "é", "😀"]
    for _ in range(300):
        message = "".join(dice.choices(pieces, k=6))
        lines = statement("acme", "r1", REQUEST | {"message": message}, "ada", approved=False).decode().splitlines()
        assert (len(lines), json.loads(lines[6].removeprefix("message: "))) == (9, message)


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa -b 256", "ecdsa -b 384", "ecdsa -b 521", "rsa -b 2048"])
async def test_each_kind_of_ssh_key_signs_one_statement_and_no_damage_gets_through(tmp_path, kind):
    key = ApproverKey.parse(await new_ssh_key(tmp_path / "key", "-t", *kind.split()))
    assert key.fingerprint.encode() in (await ssh_keygen("-l", "-f", tmp_path / "key.pub")).stdout
    signature = await ssh_signature(tmp_path / "key", SIGNED)
    assert signature["key"] == str(key)
    key.check(SIGNED, signature)
    with pytest.raises(BadSignature, match="made for something else"):
        key.check(SIGNED + b" ", signature)
    for_git = await ssh_keygen("-Y", "sign", "-n", "git", "-f", tmp_path / "key", stdin=SIGNED)
    with pytest.raises(BadSignature, match="not made with `-n sealflow-decision`"):
        key.check(SIGNED, {"value": for_git.stdout.decode()})
    data = b64decode("".join(signature["value"].splitlines()[1:-1]))
    for place in range(len(data)):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 0x40]) + data[place + 1 :]):
            with pytest.raises(BadSignature):
                key.check(SIGNED, {"value": armoured(damaged)})


def signed_on_a_device(kind, flags):
    """A security key's public key and signature, which a test has no hardware to make."""
    envelope = NAMESPACE.encode(), b"", b"sha512"
    device = bytes([flags, 0, 0, 0, 7])
    data = sha256(b"ssh:").digest() + device + sha256(b"SSHSIG" + strings(*envelope, sha512(SIGNED).digest())).digest()
    if "ecdsa" in kind:
        key = ec.generate_private_key(ec.SECP256R1())
        parts = b"nistp256", key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        numbers = decode_dss_signature(key.sign(data, ec.ECDSA(hashes.SHA256())))
        value = strings(*(number.to_bytes(number.bit_length() // 8 + 1) for number in numbers))
    else:
        key = ed25519.Ed25519PrivateKey.generate()
        parts, value = (key.public_key().public_bytes_raw(),), key.sign(data)
    public = strings(kind.encode(), *parts, b"ssh:")
    signature = b"SSHSIG\0\0\0\1" + strings(public, *envelope, strings(kind.encode(), value) + device)
    return f"{kind} {b64encode(public).decode()}", {"value": armoured(signature)}


@pytest.mark.parametrize("kind", ["sk-ssh-ed25519@openssh.com", "sk-ecdsa-sha2-nistp256@openssh.com"])
async def test_a_security_key_signs_as_openssh_expects_and_must_be_touched(tmp_path, kind):
    public, signature = signed_on_a_device(kind, flags=1)
    (tmp_path / "signers").write_text(line_for("ada", public) + "\n")
    (tmp_path / "signature").write_text(signature["value"])
    asked = "-Y", "verify", "-f", tmp_path / "signers", "-I", "ada", "-n", NAMESPACE, "-s", tmp_path / "signature"
    await ssh_keygen(*asked, stdin=SIGNED)
    with pytest.raises(subprocess.CalledProcessError):
        await ssh_keygen(*asked, stdin=b"other")
    ApproverKey.parse(public).check(SIGNED, signature)
    public, signature = signed_on_a_device(kind, flags=0)
    with pytest.raises(BadSignature, match="not touched"):
        ApproverKey.parse(public).check(SIGNED, signature)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"challenge": "AAAA"}, "made for something else"),
        ({"type": "webauthn.create"}, "made for something else"),
        ({"origin": "https://wiki.flows.example.com"}, "another site"),
        ({"crossOrigin": True}, "another site"),
        ({"origin": 5}, "malformed"),
        ({"flags": 1}, "not unlocked"),
        ({"flags": 4}, "not unlocked"),
    ],
)
def test_a_passkey_counts_only_unlocked_on_its_own_site_and_for_this_statement(changes, cause):
    passkey = Passkey()
    key = ApproverKey.parse(passkey.public)
    key.check(SIGNED, passkey.sign(SIGNED))
    with pytest.raises(BadSignature, match=cause):
        key.check(SIGNED, passkey.sign(SIGNED, **changes))
    with pytest.raises(BadSignature, match="another key"):
        key.check(SIGNED, Passkey().sign(SIGNED))


async def test_a_weak_or_wrong_key_is_refused_with_its_cause(tmp_path):
    weak = await new_ssh_key(tmp_path / "key", "-t", "rsa", "-b", "1024")
    for text, cause in {
        weak: "at least 2048 bits",
        (tmp_path / "key").read_text(): "it is a private key",
        weak.replace("ssh-rsa", "ssh-ed25519"): "not such a key",
        weak.replace("ssh-rsa", "passkey"): "not such a key",
        "ssh-ed25519": "not such a key",
        "": "does not begin with",
    }.items():
        with pytest.raises(ValueError, match=cause):
            ApproverKey.parse(text)


def test_an_auditors_list_gives_names_and_groups_and_no_key_to_two_people():
    first, second = Passkey(), Passkey()
    name = "Ada O'Neil"
    text = f'# Finance\r\n\r\n{line_for(name, first.public)} Ada\'s phone\r\n"{name}" groups=a,b {second.public}\r\n'
    signature = first.sign(statement("acme", "r1", REQUEST, name, approved=True))
    vote = {"by": {"userId": name, "groups": ["board"]}, "approved": True, "signature": signature}
    assert ApproverKeys(text).signer("acme", "r1", REQUEST, vote) == (name, {"a", "b"})
    for wrong, cause in {
        f"{text}bo {first.public}": "line 5 is wrong: this key is also that of",
        first.public: "line 1 is wrong: expected `NAME",
        f"ada group=a {first.public}": "'group=a' is not `groups=A,B`",
        "# nobody": "it lists no key",
    }.items():
        with pytest.raises(ValueError, match=cause):
            ApproverKeys(wrong)
