"""Readers, one module for each format. A reader yields `(line number, row)`."""

# An archive may contain any format, so the ingest fingerprint must cover every reader.
from textmill.io.readers import (
    arff,
    columnar,
    delimited,
    directory,
    fasttext,
    format_detection,
    json_records,
    lines,
    mail_files,
    semeval,
    workbook,
    xml_items,
    yaml_records,
)

__all__ = [
    "format_detection",
    "arff",
    "columnar",
    "delimited",
    "fasttext",
    "directory",
    "json_records",
    "lines",
    "mail_files",
    "semeval",
    "workbook",
    "xml_items",
    "yaml_records",
]
