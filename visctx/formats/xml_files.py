"""Reading XML files, without entities."""

import re
from pathlib import Path
from xml.etree import ElementTree

from defusedxml import DefusedXmlException
from defusedxml import ElementTree as GuardedTree

from visctx.errors import InputError
from visctx.formats.files import read_bytes, read_head


def read_xml(file: Path, limit: int) -> ElementTree.Element:
    """Parse a file's bytes, which the parser decodes by the encoding that the file declares."""
    data = read_bytes(file, limit).lstrip()
    # An entity's declaration has a "!" byte in every encoding that the parser reads. Without
    # one, the C parser is as safe as the guarded one, and far faster.
    try:
        return GuardedTree.fromstring(data) if b"!" in data else ElementTree.fromstring(data)
    except DefusedXmlException:
        raise InputError(f"{file} declares XML entities. Remove them.") from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{file} is not valid XML ({error}). Export it again as UTF-8.") from None


def first_tag(file: Path) -> str:
    """Return the root element's name from a file's first bytes, even if the rest is damaged."""
    head = read_head(file).replace(b"\0", b"")  # the tags of UTF-16 then read as ASCII
    found = re.search(rb"<(\w+)", re.sub(rb"(?s)<!--.*?-->", b"", head))
    return found[1].decode() if found else ""
