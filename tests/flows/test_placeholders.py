from sealflow.flows.placeholders import without_credential_ids, without_ids


def test_two_tokens_of_one_name_compare_equal_without_their_ids():
    one, other = (b'{"auth":"Bearer [secret:access_token:%b]"}' % (digit * 32) for digit in (b"a", b"b"))
    assert without_ids(one) == without_ids(other) == b'{"auth":"Bearer [secret:access_token]"}'


def test_text_that_only_resembles_a_placeholder_is_kept():
    text = b"[secret:PIN:2024] [secret:PIN] {{secret:PIN}}"
    assert without_ids(text) == text


def test_only_a_credential_loses_its_identity_in_a_digest_of_arguments():
    token, iban = (f"[secret:{name}:{'a' * 32}]".encode() for name in ("access_token", "iban"))
    assert without_credential_ids(token + iban) == b"[secret:access_token]" + iban
    assert without_ids(iban) == b"[secret:iban]"
