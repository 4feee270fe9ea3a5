"""Parse ELAN's EAF format."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from speechprep.core.errors import DataError
from speechprep.io.textgrid import Tier

Span = tuple[float, float]


def eaf_tiers(content: bytes, dependent: bool) -> list[Tier]:
    """The tiers whose annotations have times. Those that split a parent's annotations without giving any have none."""
    try:
        document = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(f"is broken or cut off: {error}.") from error
    if document.tag != "ANNOTATION_DOCUMENT":
        raise DataError("is no ELAN annotation file.")
    try:
        spans = _spans(document)
        tiers = []
        for tier in document.iterfind("TIER"):
            name, has_parent = tier.attrib["TIER_ID"], "PARENT_REF" in tier.attrib
            annotations = tier.findall("ANNOTATION/*")
            intervals = [
                (*span, annotation.findtext("ANNOTATION_VALUE", ""))
                for annotation in annotations
                if (span := spans[annotation.attrib["ANNOTATION_ID"]])
            ]
            timed = len(intervals) == len(annotations)
            if not (timed or has_parent):
                raise DataError(f"tier {name!r} has annotations without times, which is not supported. Align them.")
            if timed and (dependent or not has_parent):
                tiers.append((name, intervals))
    except KeyError as error:
        raise DataError(f"is broken: {error} is missing.") from error
    except (ValueError, OverflowError) as error:
        raise DataError("is broken: a time is no whole number of milliseconds.") from error
    return tiers


def _spans(document: Element) -> dict[str, Span | None]:
    """Each annotation's start and end, in seconds of the first recording."""
    header = document.find("HEADER")
    if header is not None and (units := header.get("TIME_UNITS", "milliseconds")) != "milliseconds":
        raise DataError(f"gives its times in {units}, which is not supported.")
    recording = document.find("HEADER/MEDIA_DESCRIPTOR")
    origin = 0 if recording is None else int(recording.get("TIME_ORIGIN", 0))
    slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in document.iter("TIME_SLOT")}

    spans: dict[str, Span | None] = {}
    parents = {}
    for annotation in document.iterfind("TIER/ANNOTATION/*"):
        if (name := annotation.attrib["ANNOTATION_ID"]) in spans:
            raise DataError(f"is broken: two annotations have the id {name!r}.")
        spans[name] = None
        if annotation.tag == "REF_ANNOTATION":
            parents[name] = annotation.attrib["ANNOTATION_REF"]
        else:
            start, end = (slots[annotation.attrib[f"TIME_SLOT_REF{edge}"]] for edge in (1, 2))
            if start and end:
                spans[name] = (int(start) + origin) / 1000, (int(end) + origin) / 1000

    # An annotation shares the times of the one that it refers to, unless it is one of several parts of it.
    for part in document.iterfind("TIER/ANNOTATION/REF_ANNOTATION[@PREVIOUS_ANNOTATION]"):
        parents.pop(part.attrib["ANNOTATION_ID"], None)
        parents.pop(part.attrib["PREVIOUS_ANNOTATION"], None)
    for _ in document.iterfind("TIER[@PARENT_REF]"):
        spans |= {name: spans[parent] for name, parent in parents.items()}
    return spans
