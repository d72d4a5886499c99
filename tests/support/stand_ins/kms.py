"""AWS KMS's `GetPublicKey` and `Sign`. It has a thread of its own, as sealflow waits for its root when it starts."""

import json
import threading
from base64 import b64decode, b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

_ARN = "arn:aws:kms:eu-west-1:111122223333:key/"


class Kms:
    def __init__(self):
        self.keys = {"ed25519": ed25519.Ed25519PrivateKey.generate(), "p256": ec.generate_private_key(ec.SECP256R1())}
        self.url, self.signatures, self.is_disabled = None, 0, False

    def settings(self, name):
        return {
            "SEALFLOW_ROOT_KEY": f"kms:alias/{name}",
            "AWS_ENDPOINT_URL_KMS": self.url,
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": "a-secret-key",
            "AWS_REGION": "eu-west-1",
        }

    def answer(self, action, request):
        name = request["KeyId"].removeprefix("alias/").removeprefix(_ARN)
        if self.is_disabled or name not in self.keys:
            return {"__type": "DisabledException" if self.is_disabled else "NotFoundException", "message": name}
        key = self.keys[name]
        if action == "TrentService.GetPublicKey":
            public = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
            return {"KeyId": _ARN + name, "PublicKey": b64encode(public).decode(), "KeyUsage": "SIGN_VERIFY"}
        algorithm, *how = ["ED25519_SHA_512"] if name == "ed25519" else ["ECDSA_SHA_256", ec.ECDSA(SHA256())]
        if (action, request["SigningAlgorithm"], request["MessageType"]) != ("TrentService.Sign", algorithm, "RAW"):
            return {"__type": "InvalidKeyUsageException", "message": name}
        self.signatures += 1
        return {"KeyId": _ARN + name, "Signature": b64encode(key.sign(b64decode(request["Message"]), *how)).decode()}


@contextmanager
def running_kms():
    kms = Kms()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = kms.answer(self.headers["X-Amz-Target"], request)
            self.send_response(400 if "__type" in answer else 200)
            self.send_header("Content-Type", "application/x-amz-json-1.1")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        kms.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield kms
        finally:
            server.shutdown()
