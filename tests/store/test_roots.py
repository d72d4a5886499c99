"""Each kind of root key: a real SoftHSM, a real Vault, and a stand-in for KMS."""

import pytest

from sealflow import InvalidSettings, Unavailable
from sealflow.settings.config import Config
from sealflow.store.keys.roots.worker_keys import keys_of_process, open_root
from sealflow.tracing import InvalidTrace, verify
from sealflow.tracing.checkpoint import Checkpoint
from sealflow.tracing.key_files import as_pem, read_public_keys
from tests.support.processes import SETTINGS
from tests.support.servers.softhsm import PIN, hsm_settings, softhsm
from tests.support.servers.vault import running_vault
from tests.support.stand_ins.kms import running_kms
from tests.support.stress.damaged_traces import EVENTS
from tests.support.stress.forgery import KEYS, sealed

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def hsm(tmp_path_factory):
    with softhsm(tmp_path_factory.mktemp("hsm")):
        yield


@pytest.fixture(scope="module")
async def vault(tmp_path_factory):
    async with running_vault(tmp_path_factory.mktemp("vault")) as vault:
        yield vault


@pytest.fixture(scope="module")
def kms():
    with running_kms() as kms:
        yield kms


def keys_under(settings):
    return keys_of_process(Config.load(None, SETTINGS | settings), create=False)


def assert_signs_for_auditors(settings, algorithm):
    keys = keys_under(settings)
    root = open_root(Config.load(None, settings)).public
    assert root.algorithm == algorithm
    assert read_public_keys(as_pem(root)) == read_public_keys(root.raw.hex()) == [root]
    trace, checkpoint = sealed(EVENTS, keys=keys), Checkpoint.sign(keys, "default", 0, bytes(32))
    for trusted in (root, KEYS):
        assert verify(trace, trusted).seal.key_id == root.key_id
        checkpoint.check(trusted)
    with pytest.raises(InvalidTrace, match=r"^key: "):
        verify(trace, KEYS.public)


@pytest.mark.parametrize("curve", ["ed25519", "p256"])
def test_a_root_in_an_hsm_certifies(hsm, curve):
    assert_signs_for_auditors(hsm_settings(curve), curve)


@pytest.mark.parametrize(("kind", "curve"), [("ed25519", "ed25519"), ("ecdsa-p256", "p256")])
def test_a_root_in_vault_certifies(vault, kind, curve):
    assert_signs_for_auditors(vault.new_key(curve, kind), curve)


@pytest.mark.parametrize("curve", ["ed25519", "p256"])
def test_a_root_in_kms_certifies(kms, curve):
    assert_signs_for_auditors(kms.settings(curve), curve)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (hsm_settings("p384"), "neither an Ed25519 nor a P-256 key"),
        (hsm_settings("absent"), "NoSuchKey"),
        (hsm_settings("p256", token="absent"), "NoSuchToken"),
        (hsm_settings(f"p256;pin-value={PIN}"), "A PIN goes in SEALFLOW_ROOT_KEY_CREDENTIAL"),
        (hsm_settings("p256") | {"SEALFLOW_ROOT_KEY_CREDENTIAL": ""}, "give its PIN"),
        (hsm_settings("p256") | {"SEALFLOW_ROOT_KEY_CREDENTIAL": f"not {PIN}"}, "has refused the PIN"),
        (hsm_settings("p256") | {"SEALFLOW_ROOT_KEY": "pkcs11:object=p256"}, "write it as"),
        (hsm_settings("p256") | {"SEALFLOW_ROOT_KEY": "pkcs11:object=p256?module-path=/absent.so"}, "/absent.so"),
    ],
)
def test_a_mistake_about_the_hsm_is_named_without_the_pin(hsm, settings, cause):
    with pytest.raises(Unavailable, match=cause) as caught:
        keys_under(settings)
    assert PIN not in str(caught.value)
    keys_under(hsm_settings("p256"))


def test_a_refused_pin_is_not_tried_again_and_a_corrected_one_is(hsm, tmp_path):
    (pin := tmp_path / "pin").write_text(f"{PIN}\n")
    root = keys_under(hsm_settings("ed25519") | {"SEALFLOW_ROOT_KEY_CREDENTIAL_FILE": str(pin)}).root
    pin.write_text("another")
    for cause in ("has refused the PIN", "would lock"):
        with pytest.raises(Exception, match=cause):
            root.sign(b"a message")
    pin.write_text(PIN)
    assert root.public.verifies(root.sign(b"a message"), b"a message")


def test_a_mistake_about_vault_is_named_without_the_token(vault):
    good = vault.new_key("mistakes")
    token = good["SEALFLOW_ROOT_KEY_CREDENTIAL"]
    for settings, cause in (
        (vault.new_key("rsa", "rsa-2048"), "its type is rsa-2048"),
        (good | {"SEALFLOW_ROOT_KEY_CREDENTIAL": vault.new_token("another")}, "403: .*permission denied"),
        (good | {"SEALFLOW_ROOT_KEY_CREDENTIAL": f"{token}\n{token}"}, "one line"),
        (good | {"VAULT_CACERT": ""}, "CERTIFICATE_VERIFY_FAILED"),
        (good | {"SEALFLOW_ROOT_KEY": good["SEALFLOW_ROOT_KEY"] + "?version=7"}, "no version 7"),
        (good | {"SEALFLOW_ROOT_KEY": "vault:mistakes"}, "write it as"),
    ):
        with pytest.raises(Unavailable, match=cause) as caught:
            keys_under(settings)
        assert token not in str(caught.value)


def test_a_rotation_in_vault_reaches_only_new_processes_that_name_no_version(vault):
    settings = vault.new_key("rotated")
    root = keys_under(settings).root
    vault.post("transit/keys/rotated/rotate")
    assert root.public.verifies(root.sign(b"a message"), b"a message")
    assert keys_under(settings).root.public != root.public
    settings["SEALFLOW_ROOT_KEY"] += "?version=1"
    assert keys_under(settings).root.public == root.public


def test_an_unknown_key_in_kms_and_an_unknown_kind_of_root_are_refused(kms):
    with pytest.raises(Unavailable, match="NotFoundException"):
        keys_under(kms.settings("absent"))
    with pytest.raises(InvalidSettings, match=r"must be pkcs11:URI, vault:URL, kms:KEY or none$"):
        keys_under({"SEALFLOW_ROOT_KEY": "hsm:pin-value=1234"})
