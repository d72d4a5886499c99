"""Tells what a file really is, and opens what wraps its content."""

import io
import json
import zipfile

from sealflow.activities.knowledge.documents.jobs import Job
from sealflow.activities.text_encodings import Undecodable, decode_text
from sealflow.flows.errors import SealflowError
from sealflow.flows.limits import MIB, Limits

_OLD_OFFICE = bytes.fromhex("d0cf11e0")
_OLD_OFFICE_TYPES = ("application/vnd.ms-excel", "application/msword")
_MOST_EXPANSION = 200
"""Real documents unpack to some tens of times their size."""
_BY_TYPE = {"text/html": "html", "application/xhtml+xml": "html", "text/markdown": "markdown"}
_BY_TYPE |= {"application/json": "json", "application/x-ndjson": "jsonl"}


def format_of(data: bytes, job: Job, limits: Limits) -> str:
    if not data:
        raise SealflowError("it is empty")
    if data.startswith(b"%PDF-") or job.mime_type == "application/pdf":
        return "pdf"
    if data.startswith(_OLD_OFFICE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise SealflowError("it is encrypted: save a copy without the password")
        raise SealflowError("it is in Office's older format: save it as .docx or .xlsx")
    if data.startswith(b"PK\x03\x04") or "openxmlformats" in job.mime_type:
        return _office_format(data, limits)
    # Many programs export a web page or RTF under the name of an Office file.
    if job.mime_type in _OLD_OFFICE_TYPES and data.lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"<"):
        return "html"
    if data.startswith(b"{\\rtf"):
        raise SealflowError("it is RTF: save it as .docx or PDF")
    if job.mime_type.startswith(("image/", "audio/", "video/")) or job.mime_type == "application/rtf":
        raise SealflowError(f"it is {job.mime_type}: give a PDF, Word, Excel, HTML, Markdown, CSV or text file")
    return _BY_TYPE.get(job.mime_type, "text")


def _office_format(data: bytes, limits: Limits) -> str:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
    # zipfile never unpacks more of a member than this says.
    size = sum(member.file_size for member in members)
    if size > max(16 * MIB, _MOST_EXPANSION * len(data)):
        raise SealflowError(f"it is an archive bomb, whose {len(data):,} bytes would unpack to {size:,}")
    limits.check("file_bytes", size, "its unpacked size in bytes")
    if any(member.flag_bits & 1 for member in members):
        raise SealflowError("it is encrypted: save a copy without the password")
    folders = {member.filename.replace("\\", "/").partition("/")[0] for member in members}
    if not folders & {"word", "xl"}:
        raise SealflowError("it is an archive, but not a Word or Excel file: save it as one of those, or as PDF")
    return "word" if "word" in folders else "excel"


def decoded(data: bytes, job: Job) -> str:
    # Programs on Windows write UTF-16 without a mark, and the web's rules know no UTF-32.
    wide = json.detect_encoding(data) if b"\0" in data[:4] else None
    try:
        text = data.decode(wide) if wide and not job.encoding else decode_text(data, job.encoding, job.mime_type)
    except LookupError:
        raise SealflowError(f"there is no encoding '{job.encoding}': name one such as cp1252 or gb18030") from None
    except (Undecodable, UnicodeDecodeError) as error:
        raise SealflowError(f"{error}: save it as UTF-8, or set `encoding`") from None
    if "\0" in text:
        raise SealflowError("it holds NUL characters, so it is not text: save it as UTF-8, or set `encoding`")
    return text.replace("\r\n", "\n").replace("\r", "\n")
