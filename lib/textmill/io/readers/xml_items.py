"""XML with an element for each row."""

from collections import Counter
from pathlib import Path

from textmill.components.registry import register
from textmill.core.decoding import open_lines
from textmill.core.errors import TextmillError
from textmill.io.tables import FileMetadata, Rows, describe_text_file


@register("reader", "xml_items", endings=(".xml",))
def read_xml_items(path: Path, *, encoding: str | None = None) -> Rows:
    """XML whose rows are its `item` elements, or else the most frequent elements with children or
    attributes. Their attributes and children become columns.
    """
    # Expat limits entity expansion, and ElementTree does not resolve external entities.
    from xml.etree.ElementTree import ParseError, XMLParser

    parser, character_count = XMLParser(), 0
    with open_lines(path, encoding) as lines:
        yield describe_text_file(lines, "XML")
        try:
            for chunk in lines.iter_delimited_chunks("<", lines.chunks):
                parser.feed(chunk)
                character_count += len(chunk)
            root = parser.close()
        except ParseError as error:
            raise TextmillError(f"{path} is not readable XML: {error}") from None
    yield 0, FileMetadata(byte_count=character_count, has_line_numbers=False)
    tag_counts = Counter(element.tag for element in root.iter() if len(element) or element.attrib)
    tag = "item" if "item" in tag_counts or not tag_counts else tag_counts.most_common(1)[0][0]
    for row_number, item in enumerate(root.iter(tag), 1):
        children = {child.tag.rpartition("}")[2]: "".join(child.itertext()) for child in item}
        yield row_number, item.attrib | (children or ({"text": item.text} if item.text else {}))
