import pytest

from sealflow.activities.text_encodings import Undecodable, decode_sent

META = '<meta charset="gbk">'


@pytest.mark.parametrize(
    ("text", "written_in", "charset", "media_type"),
    [
        ("€5", "cp1252", "iso-8859-1", "text/plain"),
        ("喆", "gbk", "gb2312", "text/plain"),
        ("①", "cp932", "Shift_JIS", "text/plain"),
        ("Köln", "utf-16", "latin1", "text/csv"),
        (META + "Köln", "utf-8-sig", None, "text/html"),
        (META + "黄金", "gbk", None, "text/html"),
        (META + "黄金", "utf-8", "utf-8", "text/html"),
        (META + "黄金", "utf-8", None, "application/json"),
        ('<?xml version="1.0" encoding="ISO-8859-1"?>Köln', "latin-1", None, "application/rss+xml"),
        ("Köln", "utf-8", "utf8mb4", "text/plain"),
        ("Köln", "cp850", "cp850", "text/plain"),
        ("lost before: \ufffd", "utf-8", None, "text/plain"),
    ],
)
def test_text_is_decoded_by_the_rules_of_the_web(text, written_in, charset, media_type):
    assert decode_sent(text.encode(written_in), charset, media_type) == text


@pytest.mark.parametrize(
    ("data", "charset"), [(b"a\ncaf\xe9", None), (b"a\n\x81", "gbk"), (b"\xef\xbf\xbd\xff", "utf-8")]
)
def test_no_letter_is_replaced(data, charset):
    with pytest.raises(Undecodable):
        decode_sent(data, charset, "text/html")
