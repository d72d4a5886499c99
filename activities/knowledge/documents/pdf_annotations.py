"""What lies over a PDF's page: the fields of its form, typed notes, stamps and strokes."""

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

from pypdfium2 import raw

from sealflow.activities.text_marks import comment, tick

Box = tuple[float, float, float, float]
"""Left, bottom, right and top."""
_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_PASSWORD = 1 << 13


class Entry(NamedTuple):
    box: Box
    text: str
    name: str = ""


def entries_on(page: Any) -> Iterator[Entry]:
    for annotation, kind, box in _annotations(page):
        contents = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        if kind == raw.FPDF_ANNOT_WIDGET:
            entry = _field(page.formenv, annotation, box)
        elif kind == raw.FPDF_ANNOT_FREETEXT:
            entry = Entry(box, contents)
        elif kind == raw.FPDF_ANNOT_STAMP:
            entry = Entry(box, f"[Stamp: {contents or _string(raw.FPDFAnnot_GetStringValue, annotation, b'Name')}]")
        else:
            is_note = contents and kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)
            entry = Entry((box[2], *box[1:]), comment(contents) if is_note else "")
        if entry.text.strip():
            yield entry


def strike_outs_on(page: Any) -> Iterator[Box]:
    """The line that a reviewer's strike-out draws through each row of text."""
    corners = raw.FS_QUADPOINTSF()
    for annotation, kind, _ in _annotations(page):
        for at in range(raw.FPDFAnnot_CountAttachmentPoints(annotation) if kind == raw.FPDF_ANNOT_STRIKEOUT else 0):
            raw.FPDFAnnot_GetAttachmentPoints(annotation, at, corners)
            across, up = ([getattr(corners, f"{axis}{corner}") for corner in "1234"] for axis in "xy")
            yield min(across), sum(up) / 4, max(across), sum(up) / 4


def _annotations(page: Any) -> Iterator[tuple[Any, int, Box]]:
    box = raw.FS_RECTF()
    for at in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, at)
        if raw.FPDFAnnot_GetRect(annotation, box) and not raw.FPDFAnnot_GetFlags(annotation) & _UNSEEN:
            (left, right), (bottom, top) = sorted((box.left, box.right)), sorted((box.bottom, box.top))
            yield annotation, raw.FPDFAnnot_GetSubtype(annotation), (left, bottom, right, top)
        raw.FPDFPage_CloseAnnot(annotation)


def _field(form: Any, widget: Any, box: Box) -> Entry:
    if not form:  # Joining PDFs often loses the list of fields, and leaves each on its page.
        value, state, name = (_string(raw.FPDFAnnot_GetStringValue, widget, key) for key in (b"V", b"AS", b"T"))
        return Entry(box, tick(state != "Off") if state else value, name)
    kind, text = raw.FPDFAnnot_GetFormFieldType(form, widget), _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        text = tick(raw.FPDFAnnot_IsChecked(form, widget))
    elif kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
        chosen = (at for at in options if raw.FPDFAnnot_IsOptionSelected(form, widget, at))
        text = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, widget, at) for at in chosen) or text
    elif kind == raw.FPDF_FORMFIELD_TEXTFIELD and raw.FPDFAnnot_GetFormFieldFlags(form, widget) & _PASSWORD:
        text = ""
    names = (raw.FPDFAnnot_GetFormFieldAlternateName, raw.FPDFAnnot_GetFormFieldName)
    return Entry(box, text, next(filter(None, (_string(name, form, widget) for name in names)), ""))


def _string(getter: Any, *arguments: Any) -> str:
    buffer = ctypes.create_string_buffer(size := getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return "\n".join(buffer.raw.decode("utf-16-le", "ignore").rstrip("\0").splitlines())
