"""Rewrites a Word or Excel file that Office opens, and that python-docx or openpyxl would refuse as it is."""

import io
import posixpath
import re
import zipfile
from urllib.parse import unquote
from xml.etree.ElementTree import Element, SubElement, tostring

from defusedxml.ElementTree import fromstring  # type: ignore[import-untyped]

_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
_OTHER_WORD_TYPE = re.compile(rb"application/vnd\.[\w.-]*word[\w.-]*\.main\+xml")
"""Templates, and documents with macros."""
_WORD_TYPE = b"application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"
_STYLES = "xl/styles.xml"
_SHEETS = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_NO_STYLES = f"""<styleSheet xmlns="{_SHEETS[1:-1]}">
<fills><fill><patternFill/></fill></fills><borders><border/></borders>
<cellStyleXfs><xf/></cellStyleXfs><cellStyles><cellStyle name="Normal" xfId="0"/></cellStyles>
</styleSheet>"""


def plain_package(data: bytes) -> io.BytesIO:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = {name.replace("\\", "/"): archive.read(name) for name in archive.namelist()}
    is_strict = bool(_STRICT.search(parts.get("_rels/.rels", b"")))
    for name, content in parts.items():
        if is_strict and name.endswith((".xml", ".rels")):
            content = _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", content)
        if name == "[Content_Types].xml":
            content = _OTHER_WORD_TYPE.sub(_WORD_TYPE, content)
        elif name.endswith(".rels") and not name.startswith("xl/"):  # A missing sheet must not go unnoticed.
            content = _without_broken_links(name, content, parts)
        parts[name] = content
    if any(name.startswith("xl/") for name in parts):
        parts[_STYLES] = _styles_that_are_read(parts.get(_STYLES, b"<styleSheet/>"))
    with zipfile.ZipFile(plain := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return plain


def _without_broken_links(name: str, content: bytes, parts: dict[str, bytes]) -> bytes:
    """Some programs link a picture that they do not have to `NULL`."""
    links, folder = fromstring(content), "/" + posixpath.dirname(posixpath.dirname(name))
    names = set(map(str.lower, parts))
    for link in list(links):
        target = posixpath.normpath(posixpath.join(folder, link.get("Target", ""))).lstrip("/").lower()
        if link.get("TargetMode") != "External" and not {target, unquote(target)} & names:
            links.remove(link)
    return bytes(tostring(links))


def _styles_that_are_read(content: bytes) -> bytes:
    """Only number formats and what changes a text's meaning, as openpyxl refuses many programs' colours and fills."""
    given, kept = fromstring(content), fromstring(_NO_STYLES)
    kept.extend(given.findall("{*}numFmts"))
    fonts, formats = SubElement(kept, f"{_SHEETS}fonts"), SubElement(kept, f"{_SHEETS}cellXfs")
    # A font may stand inside markup for newer programs, with its twin for older ones.
    for font in given.findall("{*}fonts/*") or [Element("font")]:
        marks = font.findall(".//{*}strike")[:1] + font.findall(".//{*}vertAlign")[:1]
        SubElement(fonts, f"{_SHEETS}font").extend(marks)
    for entry in given.findall("{*}cellXfs/*") or [Element("xf")]:
        style = next(iter(entry.findall(".//{*}xf")), entry)
        SubElement(formats, f"{_SHEETS}xf", {name: style.get(name) or "0" for name in ("numFmtId", "fontId")})
    return bytes(tostring(kept))
