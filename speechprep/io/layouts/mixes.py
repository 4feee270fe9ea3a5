"""Recognise one recording of everyone, by the file of the same stem that says who spoke when."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from speechprep.core.audio import Part, Source
from speechprep.core.errors import DataError
from speechprep.core.study import Player, Recall, Recording
from speechprep.io.diarisation import DIARISATION_SUFFIXES, speaker_names
from speechprep.io.layouts.listing import list_streams
from speechprep.io.layouts.proposal import DEVICE, PERSON, same_length
from speechprep.io.names import folded, readable

# In dB: how far the balance between a stereo file's sides swings. Under the first, both sides are the same sound.
# Over the second, each is one player's microphone.
SAME_SOUND, OWN_MICROPHONES = 1, 12
PLAYER = re.compile(rf"(?<![a-z])(?:{PERSON.pattern}|{DEVICE.pattern})")


def files_beside(paths: Iterable[Path]) -> dict[Path, list[Path]]:
    """Return for each recording the files of its stem that may say who spoke when, the most exact kind first."""
    paths, found = list(paths), defaultdict(list)
    for folder in {path.parent for path in paths}:
        for file in (file for file in folder.iterdir() if file.suffix.lower() in DIARISATION_SUFFIXES):
            # Zoom's cloud puts `.transcript` before the suffix, and some tools keep the recording's.
            found[folder, folded(file.stem).removesuffix(".transcript")].append(file)
    return {
        path: sorted(
            (file for name in (path.stem, path.name) for file in found[path.parent, folded(name)]),
            key=lambda file: (DIARISATION_SUFFIXES.index(file.suffix.lower()), file),
        )
        for path in paths
    }


def _diarisation(files: list[Path], recall: Recall) -> tuple[Path, list[str]] | DataError | None:
    """Return the first of these files that names several speakers, with their names. Or else why the first does not."""
    faults = []
    for file in filter(Path.is_file, files):
        if isinstance(found := recall(_speakers, file), list):
            return file, found
        faults.append(DataError(found, file))
    return next(iter(faults), None)


def _speakers(file: Path) -> list[str] | str:
    """Return a file's speakers, or why it has too few. An error would not be cached, and reading loads pandas."""
    try:
        names = speaker_names(file)
    except DataError as error:
        return error.cause
    return names if names[1:] else f"names one speaker, {names[0]}, and a mission needs two or more."


def read_as_mix(recording: Recording, path: Path, beside: list[Path], recall: Recall) -> None:
    """If a mission's only file is a mix, replace its players by the speakers that a file `beside` it names.

    Raises `DataError` for a mono file of which nothing says who spoke when.
    """
    streams, found = recall(list_streams, path), _diarisation(beside, recall)
    channels = len(streams) if len(streams) != 1 else streams[0][1]
    if not isinstance(found, tuple):
        if channels != 1:
            return
        raise found or DataError(
            "is this mission's only recording. If it is one player's, add the others'. If everyone is on it, make a "
            "file of who spoke when with a tool such as pyannote or WhisperX (--diarize), and save it beside the "
            f"recording as {readable(path.stem)}.rttm. WhisperX's JSON, WebVTT with speakers, a TextGrid, an EAF file "
            "or a table of speaker, start and end will do as well, under the same stem.",
            path,
        )
    file, names = found
    if channels > 1:
        # A transcript may lie beside a file with a channel per player, but an RTTM file is made for a mix.
        limit = SAME_SOUND if file.suffix.lower() != ".rttm" else OWN_MICROPHONES if len(names) == 2 else float("inf")
        if channels > 2 or len(streams) > 1 or recall(_balance_swing, path) >= limit:
            recording.notes.append(
                f"each channel of {readable(path.name)} is taken for a player, so {readable(file.name)} is not used. "
                "If everyone is on each channel, save the recording as mono."
            )
            return
    if beside[1:]:
        recording.notes.append(f"who spoke when is taken from {readable(file.name)}.")
    recording.diarisation = file
    recording.players = {name: Player(Source((Part(path),))) for name in names}


def _balance_swing(path: Path) -> float:
    """Return the range in dB, from the 2nd to the 98th percentile, of left over right in the louder half of a file."""
    import numpy as np

    from speechprep.io.audio import side_powers

    powers = side_powers(Part(path), 10)
    if powers is None or not powers.size:
        return 0.0
    left, right = 10 * np.log10(powers[:, powers.sum(0) >= np.median(powers.sum(0))] + 1e-12)
    # Never 0, which the cache takes for no result.
    return max(float(np.ptp(np.percentile(left - right, [2, 98]))), 1e-6)


def are_mixes(seconds: Mapping[Path, float], beside: Mapping[Path, list[Path]], recall: Recall) -> bool:
    """Tell whether each of a folder's recordings is a mission, and not a player's track with a transcript beside it."""
    found = {path: own for path in seconds if isinstance(own := _diarisation(beside[path], recall), tuple)}
    stems = {folded(path.stem) for path in seconds}
    if not found or any(stems & {*map(folded, names)} - {folded(path.stem)} for path, (_, names) in found.items()):
        return False
    if 2 * len(found) < len(seconds) and len({re.sub(r"\d+", "", stem) for stem in stems}) > 1:
        return False
    # A diariser finds several speakers on one player's track too, where the others are heard on it.
    if same_length(seconds.values()):
        if len({match[0] for stem in stems if (match := PLAYER.search(stem))}) == len(stems):
            return False
        return any(re.search(r"\d", path.stem) or file.suffix.lower() == ".rttm" for path, (file, _) in found.items())
    return True
