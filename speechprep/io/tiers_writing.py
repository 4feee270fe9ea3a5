"""Write tiers for Praat and ELAN. The same tiers always give the same bytes."""

import re
from collections.abc import Mapping
from itertools import count
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from speechprep.io.annotations import SPEECH_MARKS, Interval, Tiers

# XML cannot hold these, and Praat drops or changes some.
UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
EAF = {
    "AUTHOR": "",
    "DATE": "1970-01-01T00:00:00Z",
    "FORMAT": "3.0",
    "VERSION": "3.0",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


def textgrid_bytes(tiers: Tiers, seconds: float) -> bytes:
    """A long UTF-8 TextGrid from 0 to `seconds`, or as far as the intervals reach. One without text is marked `s`."""
    edges = [edge for intervals in tiers.values() for interval in intervals for edge in interval[:2]]
    first, last = min([0, *edges]), max([seconds, *edges])
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *_extent(first, last, "")]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        filled, reached = [], first
        for start, end, text in _in_order(name, intervals):
            filled += [(reached, start, ""), (start, end, text or SPEECH_MARKS[0])]
            reached = end
        filled = [interval for interval in [*filled, (reached, last, "")] if interval[0] < interval[1]]
        lines += [f"    item [{number}]:", '        class = "IntervalTier"', f"        name = {_quoted(name)}"]
        lines += [*_extent(first, last, " " * 8), f"        intervals: size = {len(filled)}"]
        for place, (start, end, text) in enumerate(filled, 1):
            lines += [f"        intervals [{place}]:", *_extent(start, end, " " * 12)]
            lines.append(f"            text = {_quoted(text)}")
    return "\n".join([*lines, ""]).encode()


def eaf_bytes(tiers: Tiers, media: Mapping[str, float]) -> bytes:
    """An EAF file with times in whole milliseconds. `media` are the recordings' paths from the file's folder.

    Each has the second at which it starts. `TIME_ORIGIN` skips a recording's beginning and cannot delay it,
    so one that starts after 0 is not linked, but named in a property.
    """
    later = {path: start for path, start in media.items() if start}
    document = Element("ANNOTATION_DOCUMENT", EAF)
    header = SubElement(document, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    for path in (path for path in media if path not in later):
        url = writable(path if path.startswith("../") else f"./{path}")
        kind = "audio/x-wav" if PurePosixPath(path).suffix.lower() == ".wav" else "audio/*"
        SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=f"file:{url}", MIME_TYPE=kind, RELATIVE_MEDIA_URL=url)
    if later:
        told = "; ".join(f"{path} starts at {start:.3f} s" for path, start in later.items())
        SubElement(header, "PROPERTY", NAME="laterParts").text = writable(told)
    order = SubElement(document, "TIME_ORDER")
    numbers = count(1)
    edges = []
    for name, intervals in tiers.items():
        tier = SubElement(document, "TIER", LINGUISTIC_TYPE_REF="utterance", TIER_ID=writable(name))
        reached = 0
        for start, end, text in _in_order(name, intervals):
            if round(start * 1000) < 0:
                raise ValueError(f"Tier {name!r} starts at {start}, but EAF has no negative times.")
            annotation = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION")
            annotation.set("ANNOTATION_ID", f"a{next(numbers)}")
            SubElement(annotation, "ANNOTATION_VALUE").text = text
            first = max(reached, round(start * 1000))
            reached = max(first + 1, round(end * 1000))
            edges += [(first, annotation, "TIME_SLOT_REF1"), (reached, annotation, "TIME_SLOT_REF2")]
    for number, (milliseconds, annotation, edge) in enumerate(sorted(edges, key=lambda edge: edge[0]), 1):
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=f"ts{number}", TIME_VALUE=str(milliseconds))
        annotation.set(edge, f"ts{number}")
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(edges) // 2)
    SubElement(document, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="utterance", TIME_ALIGNABLE="true")
    indent(document, "    ")
    return tostring(document, encoding="UTF-8", xml_declaration=True) + b"\n"


def writable(text: str) -> str:
    """The text as it comes back from either format: with plain line breaks, and spaces for control characters."""
    return UNWRITABLE.sub(" ", re.sub(r"\r\n?", "\n", text)).strip()


def _in_order(name: str, intervals: list[Interval]) -> list[Interval]:
    ordered: list[Interval] = []
    for start, end, text in sorted(intervals):
        if not start < end or (ordered and start < ordered[-1].end):
            raise ValueError(f"In tier {name!r}, {start} to {end} has no length or overlaps the interval before.")
        ordered.append(Interval(start, end, writable(text)))
    return ordered


def _extent(start: float, end: float, margin: str) -> list[str]:
    return [f"{margin}xmin = {float(start) + 0.0}", f"{margin}xmax = {float(end) + 0.0}"]


def _quoted(text: str) -> str:
    return '"' + writable(text).replace('"', '""') + '"'
