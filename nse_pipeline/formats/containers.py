"""Takes the text out of a zip or a workbook. Member names never reach the file system."""

import csv
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from python_calamine import CalamineWorkbook

from nse_pipeline.errors import ContentError, NsePipelineError
from nse_pipeline.formats import limits

_WORKBOOK = "xl/workbook.xml"
# A sheet is held as a dense grid, so one far-off cell would cost gigabytes.
_FAR_CELL = re.compile(rb"""\br\s*=\s*["'](?i:[A-Z]{3}|[B-Z][A-Z]|[A-Z]*0*(?:[2-9]\d{5}|\d{7}))""")


def bundled_files(data: bytes) -> Iterator[tuple[str, bytes]] | None:
    """The files in a zip of several. None for anything else, which is one file."""
    if not data.startswith(b"PK"):
        return None
    try:
        bundle, members = _open(data)
    except ContentError:
        return None  # archived whole, and refused when parsed
    if _WORKBOOK in bundle.namelist():
        return None
    if len(members) == 1 and not members[0].filename.lower().endswith((".zip", ".xlsx")):
        return None
    return ((member.filename, _read(bundle, member)) for member in members) if members else None


def text_of(data: bytes) -> bytes:
    """The file as UTF-8 with LF line ends and no BOM."""
    if data.startswith(b"PK"):
        bundle, members = _open(data)
        if _WORKBOOK in bundle.namelist():
            parts = (_read(bundle, member) for member in members)
            if any(b"sheetData" in part and _FAR_CELL.search(part) for part in parts):
                raise limits.too_large("is a workbook past column AZ or row 199,999")
            data = _sheet_as_csv(data)
        elif len(members) == 1:
            data = _read(bundle, members[0])
        else:
            raise ContentError(
                "MALFORMED_CSV", f"The zip holds {len(members)} files, not one. Unzip it first."
            )
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ContentError(
            "NON_CSV_RESPONSE",
            "The file is not UTF-8 text. Save it as 'CSV UTF-8' or as an .xlsx workbook.",
        )
    data = data.removeprefix(b"\xef\xbb\xbf")
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


@contextmanager
def _unzipping() -> Iterator[None]:
    try:
        yield
    except (BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError, OSError):
        raise ContentError(
            "MALFORMED_CSV", "The zip is cut off, damaged or encrypted. Download it again."
        ) from None


def _open(data: bytes) -> tuple[ZipFile, list[ZipInfo]]:
    # Counted on the bytes, because opening the zip builds an object for each entry.
    limits.require(data.count(b"PK\x01\x02") // 3, limits.ZIP_MEMBERS, "files in a zip")
    with _unzipping():
        bundle = ZipFile(io.BytesIO(data))
    members = [
        member
        for member in bundle.infolist()
        if not re.search(r"^$|/$|(^|/)(__MACOSX/|\.DS_Store$)", member.filename)
    ]
    limits.require(len(members), limits.ZIP_MEMBERS, "files in a zip")
    limits.require(sum(m.file_size for m in members), limits.UNZIPPED_BYTES, "bytes unzipped")
    limits.require(max((m.file_size for m in members), default=0), limits.FILE_BYTES, "bytes")
    return bundle, members


def _read(bundle: ZipFile, member: ZipInfo) -> bytes:
    # Python bounds the output of only these two methods.
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise ContentError("MALFORMED_CSV", "The zip uses a rare compression. Unzip it first.")
    with _unzipping(), bundle.open(member) as stream:
        return stream.read(member.file_size + 1)


def _sheet_as_csv(data: bytes) -> bytes:
    text = io.StringIO()
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = workbook.sheet_names
        filled = [name for name in names if workbook.get_sheet_by_name(name).height]
        if len(filled) > 1:
            raise ContentError(
                "MALFORMED_CSV", "The workbook has several sheets. Save each as a file of its own."
            )
        writer = csv.writer(text, lineterminator="\n")
        for row in workbook.get_sheet_by_name((filled or names)[0]).iter_rows():
            # repr gives the shortest decimal that equals the cell's float.
            writer.writerow(f"{Decimal(repr(c)):f}" if isinstance(c, float) else c for c in row)
            limits.require(text.tell(), limits.FILE_BYTES, "bytes")
    except (NsePipelineError, KeyboardInterrupt):
        raise
    except BaseException:  # a panic in the Rust reader is no Exception
        raise ContentError(
            "MALFORMED_CSV", "The workbook is damaged. Save it again, or as CSV."
        ) from None
    return text.getvalue().encode()
