"""Setting cells in a user's workbook.

Only one sheet's XML is modified. Loading and saving through openpyxl would drop the workbook's charts and images,
and the values of its formulas.
"""

import io
import posixpath
import zipfile
from collections.abc import Callable, Mapping
from typing import Any
from xml.dom import minidom

lazy from openpyxl.utils import column_index_from_string, get_column_letter

from promptreg_nb.formats.xlsx.writer import escape_cell_text


def set_workbook_cells(data: bytes, sheet: str, cells: Mapping[tuple[int, int], Any], source_name: str) -> bytes:
    """Return the workbook `data` with `cells` of `sheet` set as text. The keys are zero-based (row, column)."""
    result = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(data)) as input_archive,
        zipfile.ZipFile(result, "w", zipfile.ZIP_DEFLATED) as output_archive,
    ):
        target = _find_sheet_part(input_archive, sheet)
        for part in input_archive.infolist():
            content = input_archive.read(part)
            output_archive.writestr(
                part, _edit_sheet_xml(content, cells, source_name) if part.filename == target else content
            )
    return result.getvalue()


def _find_sheet_part(archive: zipfile.ZipFile, sheet: str) -> str:
    """Return the path of the XML file of `sheet` in `archive`."""
    sheets = minidom.parseString(archive.read("xl/workbook.xml")).getElementsByTagNameNS("*", "sheet")
    attributes = next(dict(item.attributes.items()) for item in sheets if item.getAttribute("name") == sheet)
    relationship_id = next(value for key, value in attributes.items() if key.endswith(":id"))
    relationships = minidom.parseString(archive.read("xl/_rels/workbook.xml.rels")).getElementsByTagNameNS(
        "*", "Relationship"
    )
    target = next(item.getAttribute("Target") for item in relationships if item.getAttribute("Id") == relationship_id)
    return posixpath.join("xl", target).lstrip("/")


def _edit_sheet_xml(content: bytes, cells: Mapping[tuple[int, int], Any], source_name: str) -> bytes:

    document: Any = minidom.parseString(content)
    # The element is optional, and the edit would make it stale.
    for dimension in document.getElementsByTagNameNS("*", "dimension"):
        dimension.parentNode.removeChild(dimension)
    body = document.getElementsByTagNameNS("*", "sheetData")[0]
    for (row_index, column_index), value in sorted(cells.items()):
        row = _get_or_insert_child(body, "row", str(row_index + 1), int)
        if row.hasAttribute("spans"):
            row.removeAttribute("spans")
        address = f"{get_column_letter(column_index + 1)}{row_index + 1}"
        cell = _get_or_insert_child(
            row, "c", address, lambda other: column_index_from_string(other.rstrip("0123456789"))
        )
        for child in list(cell.childNodes):
            cell.removeChild(child)
        cell.setAttribute("t", "inlineStr")
        inline = cell.appendChild(_create_element(cell, "is"))
        text = inline.appendChild(_create_element(cell, "t"))
        text.setAttribute("xml:space", "preserve")
        text.appendChild(document.createTextNode(escape_cell_text(value, f"{source_name}, cell {address}")))
    return bytes(document.toxml(encoding="UTF-8", standalone=True))


def _get_or_insert_child(parent: Any, tag: str, address: str, sort_key: Callable[[str], int]) -> Any:
    """Return the row or cell at `address`, inserting it if it is absent. An empty styled one may exist."""
    next_sibling = None
    for child in reversed(parent.childNodes):
        if child.localName == tag:
            if child.getAttribute("r") == address:
                return child
            if not child.hasAttribute("r") or sort_key(child.getAttribute("r")) < sort_key(address):
                break
            next_sibling = child
    child = parent.insertBefore(_create_element(parent, tag), next_sibling)
    child.setAttribute("r", address)
    return child


def _create_element(parent: Any, tag: str) -> Any:
    return parent.ownerDocument.createElementNS(parent.namespaceURI, f"{parent.prefix}:{tag}" if parent.prefix else tag)
