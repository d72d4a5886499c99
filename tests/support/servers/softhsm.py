"""A real PKCS#11 token: SoftHSM's, in a folder."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import pkcs11
import pytest
from pkcs11 import Attribute, KeyType, Mechanism

from tests.support.servers.debian import install_from_apt

PIN = "a-pin-for-softhsm"
MODULE = "/usr/lib/softhsm/libsofthsm2.so"
_CURVES = {
    "ed25519": (KeyType.EC_EDWARDS, Mechanism.EC_EDWARDS_KEY_PAIR_GEN, "06032b6570"),
    "p256": (KeyType.EC, Mechanism.EC_KEY_PAIR_GEN, "06082a8648ce3d030107"),
    "p384": (KeyType.EC, Mechanism.EC_KEY_PAIR_GEN, "06052b81040022"),
}


def hsm_settings(label, token="the%20root"):
    uri = f"pkcs11:token={token};object={label}?module-path={MODULE}"
    return {"SEALFLOW_ROOT_KEY": uri, "SEALFLOW_ROOT_KEY_CREDENTIAL": PIN}


@contextmanager
def softhsm(folder):
    """The token has a key for each curve, labelled with its name, that cannot be extracted."""
    if not Path(MODULE).exists():
        install_from_apt("softhsm2")
    if not Path(MODULE).exists():
        pytest.skip("SoftHSM is not installed")
    (folder / "tokens").mkdir()
    (folder / "softhsm2.conf").write_text(f"directories.tokendir = {folder / 'tokens'}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOFTHSM2_CONF", str(folder / "softhsm2.conf"))
        create = ["softhsm2-util", "--init-token", "--free", "--label", "the root", "--pin", PIN, "--so-pin", PIN]
        subprocess.run(create, check=True, capture_output=True)
        with pkcs11.lib(MODULE).get_token(token_label="the root").open(rw=True, user_pin=PIN) as session:
            for label, (kind, mechanism, oid) in _CURVES.items():
                curve = session.create_domain_parameters(kind, {Attribute.EC_PARAMS: bytes.fromhex(oid)}, local=True)
                _, private = curve.generate_keypair(store=True, label=label, mechanism=mechanism)
                assert not private[Attribute.EXTRACTABLE]
        yield
        pkcs11.lib(MODULE).finalize()
