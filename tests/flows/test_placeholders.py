from sealflow.flows.placeholders import without_ids


def test_two_tokens_of_one_name_compare_equal_without_their_ids():
    one, other = (b'{"auth":"Bearer [secret:access_token:%b]"}' % (digit * 32) for digit in (b"a", b"b"))
    assert without_ids(one) == without_ids(other) == b'{"auth":"Bearer [secret:access_token]"}'


def test_text_that_only_resembles_a_placeholder_is_kept():
    text = b"[secret:PIN:2024] [secret:PIN] {{secret:PIN}}"
    assert without_ids(text) == text
