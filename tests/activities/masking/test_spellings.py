"""A secret is found by decoding, in whatever way a service has written it."""

import base64
import html
import json
import random
import string
import textwrap
from urllib.parse import quote, quote_plus

import pytest

from sealflow.activities.masking import Masker

MARK = "[redacted:KEY]"
ALPHABET = string.ascii_letters + string.digits + "/+= &<>\"\\%é€😀!'~?\n"


def each(spell, keep=string.ascii_letters + string.digits):
    return lambda text: "".join(one if one in keep else spell(one) for one in text)


def utf16(opener):
    return lambda one: "".join(f"{opener}{unit}" for unit in textwrap.wrap(one.encode("utf-16-be").hex().upper(), 4))


def in_base64(text, before="user:"):
    return base64.b64encode(f"{before}{text}:".encode()).decode()


ENCODINGS = {
    "python json": lambda text: json.dumps(text)[1:-1],
    "php json": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    "go json": lambda text: each(utf16("\\u"), keep=set(ALPHABET) - set("<>&"))(json.dumps(text)[1:-1]),
    "dotnet json": each(utf16("\\u")),
    "javascript": each(lambda one: f"\\u{{{ord(one):x}}}"),
    "javascript escape": each(lambda one: f"%{ord(one):02X}" if ord(one) < 256 else utf16("%u")(one)),
    "python ascii": lambda text: ascii(text)[1:-1],
    "python bytes": lambda text: repr(text.encode())[2:-1],
    "c octal": each(lambda one: "".join(f"\\{byte:03o}" for byte in one.encode())),
    "html": html.escape,
    "html names": lambda text: html.escape(text).replace("é", "&eacute;").replace("/", "&sol;"),
    "html decimal": each(lambda one: f"&#{ord(one)};", keep=""),
    "html hex": each(lambda one: f"&#x{ord(one):04X};"),
    "percent": quote,
    "form": quote_plus,
    "percent in lower case": each(lambda one: "".join(f"%{byte:02x}" for byte in one.encode()), keep=""),
    "base64": in_base64,
    "base64 shifted": lambda text: in_base64(text, "x"),
    "base64url": lambda text: base64.urlsafe_b64encode(text.encode()).decode().rstrip("="),
    "base64 wrapped": lambda text: "\r\n  ".join(textwrap.wrap(in_base64(text, "x" * 50), 16)),
}


def masker_of(*secrets):
    masker = Masker()
    for secret in secrets:
        masker.add("KEY", secret)
    return masker


def random_secret(chance):
    return "k" + "".join(chance.choices(ALPHABET, k=chance.randint(14, 40))) + "z"


def streamed(masker, text, chance):
    recorded, held, at = "", "", 0
    while at < len(text):
        piece = text[at : at + chance.randint(1, 5)]
        safe, rest = masker.split(held + piece, text[: at - len(held)][-64:])
        recorded, held, at = recorded + safe, rest, at + len(piece)
    return recorded + masker.split(held, text[: at - len(held)][-64:], last=True)[0]


def assert_hidden(masked, written, secret, encode):
    """All is gone that depends on the secret, but for a character of base64 on either side."""
    before, _, after = masked.partition(MARK)
    other = f"<< {encode('q' + secret[1:-1] + 'e')} >>"
    assert after and written.startswith(before) and written.endswith(after), written
    assert other.startswith(before[:-12]) and other.endswith(after[12:]), (written, masked)


@pytest.mark.parametrize("name", ENCODINGS)
def test_a_secret_is_masked_in_each_encoding_wherever_a_stream_is_cut(name):
    chance = random.Random(name)
    for _ in range(20):
        secret, encode = random_secret(chance), ENCODINGS[name]
        masker, written = masker_of(secret), f"<< {encode(secret)} >>"
        for masked in (masker.data(written), streamed(masker, written, chance)):
            assert_hidden(masked, written, secret, encode)
            assert "base64" in name or masked == f"<< {MARK} >>"


@pytest.mark.parametrize("outer", ENCODINGS)
def test_a_secret_is_masked_in_one_encoding_within_another(outer):
    chance = random.Random(outer)
    for inner in ENCODINGS:
        if (outer, inner) == ("form", "base64 wrapped"):
            continue  # The spaces that indent its lines become pluses, which are letters of base64.
        secret = random_secret(chance)
        written = f"<< {ENCODINGS[outer](ENCODINGS[inner](secret))} >>"
        assert MARK in masker_of(secret).data(written), (inner, secret)
        assert MARK in streamed(masker_of(secret), written, chance), (inner, secret)


@pytest.mark.parametrize("seed", range(20))
def test_each_character_may_be_escaped_in_its_own_way(seed):
    chance = random.Random(seed)
    secret = random_secret(chance)
    ways = [ENCODINGS[name] for name in ("dotnet json", "html decimal", "html hex", "percent in lower case")]
    assert masker_of(secret).data("".join(chance.choice(ways)(one) for one in secret)) == MARK


@pytest.mark.parametrize("seed", range(10))
def test_text_without_a_secret_is_left_as_it_is(seed):
    chance = random.Random(seed)
    masker = masker_of(random_secret(chance))
    text = " ".join(encode(random_secret(chance)) for encode in ENCODINGS.values()) + " &#x110000; \\ud800 %u12 \\"
    assert masker.data(text) == streamed(masker, text, chance) == text


def test_each_of_many_secrets_is_found():
    chance = random.Random(0)
    secrets = ["".join(chance.choices(string.ascii_letters, k=chance.randint(4, 30))) for _ in range(500)]
    assert masker_of(*secrets).prose(" - ".join(secrets)) == " - ".join([MARK] * 500)


def test_a_secret_is_found_all_through_a_large_text():
    secret, gap = "a/secret+of-some=length", "." * (2**20 - 7)
    assert masker_of(secret).data(f"{gap}{quote(secret)}" * 4) == f"{gap}{MARK}" * 4


def test_secrets_that_overlap_are_both_gone():
    assert (
        masker_of("first-secret-shared", "shared-second-secret").data("first-secret-shared-second-secret") == MARK * 2
    )


def test_a_secret_is_masked_in_keys_numbers_and_json_that_is_given_as_text():
    document = '{"user": "ada", "key": "k"}'
    value = {"a-long-secret": [1234567890123, 7, True], "text": '{ "n": 1234567890123, "m": 1.50 }', "all": document}
    masked = {MARK: [MARK, 7, True], "text": f'{{ "n": "{MARK}", "m": 1.50 }}', "all": MARK}
    assert masker_of("a-long-secret", "1234567890123", document).data(value) == masked


def test_a_short_secret_is_masked_in_data_only_as_a_whole_value():
    masker, kept = masker_of("2024"), {"2024": "INV-2024-0815", "n": 12024, "url": "https://a.example/?year=2024&b=1"}
    assert masker.data(kept) == kept
    assert masker.data(["2024", 2024, '{"pin": "2024"}']) == [MARK, MARK, f'{{"pin": "{MARK}"}}']
    assert masker.prose("the PIN 2024 is wrong") == f"the PIN {MARK} is wrong"
    assert [streamed(masker, text, random.Random(0)) for text in ("2024", "2024-08")] == [MARK, "2024-08"]
