"""Find, without decoding them, the files that are cut short or too long."""

from pathlib import Path

from speechprep.core.errors import DataError
from speechprep.core.study import MAX_HOURS, Recall, Recording
from speechprep.io.names import readable
from speechprep.io.wav import wav_seconds

# A recorder that is switched off may not write its last buffer.
USUAL_SHORTFALL = 1


def check_lengths(recording: Recording, recall: Recall) -> None:
    """Give the recording a fault for each file that lacks the mission's end, or a problem if one is too long."""
    parts = [(player, part) for player in recording.players.values() for part in player.track.parts]
    for player, part in parts:
        held, promised = recall(_seconds, part.path) if part.path.is_file() else (0, 0)
        if held > MAX_HOURS * 3600:
            recording.problem = DataError(f"is longer than the limit of {MAX_HOURS} hours", part.path)
        needed = promised if recording.end is None else min(promised, recording.end - part.offset)
        fault = (
            f"{readable(part.path.name)} is cut short: it holds {held:.0f} s of the {promised:.0f} s that its "
            "header promises. Copy it again, or give an earlier mission_end in a manifest"
        )
        if needed - held > USUAL_SHORTFALL and not player.excluded and fault not in recording.faults:
            recording.faults.append(fault)


def _seconds(path: Path) -> tuple[float, float]:
    """What a file holds and what its header promises. One that cannot be read is refused later, with the cause."""
    try:
        if seconds := wav_seconds(path):
            return seconds
        from speechprep.io.audio import stated_seconds

        return (stated_seconds(path),) * 2
    except (DataError, OSError):
        return 0, 0
