"""Do one job. An order is plain data, so any process can carry it out, and knows nothing of Prefect."""

import inspect
import time
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speechprep.errors import SpeechprepError
from speechprep.ingest.source import Source
from speechprep.pipeline.fingerprints import software
from speechprep.pipeline.stages import Stage, load
from speechprep.pipeline.store import Store, write_atomically

Outcome = dict[str, str] | SpeechprepError


@dataclass(frozen=True)
class Order:
    stage: Stage
    values: dict[str, Any]  # its settings and facts
    store: Store
    inputs: dict[str, list[tuple[str | None, str]]]
    speaker: str | None
    track: Source | None
    progress_file: Path  # in a folder that lasts as long as the run
    libraries: tuple[str, ...]
    software: dict[str, str]  # the code and the versions that the job's key assumes


def carry_out(order: Order) -> Outcome:
    """The names of the tables that the stage made, or what went wrong."""
    try:
        _check_surroundings(order)
        function = load(order.stage.function)
        offered = {
            **{name: _read_input(order, tables) for name, tables in order.inputs.items()},
            "track": order.track,
            "speaker": order.speaker,
            **order.values,
            "progress": lambda share: write_atomically(order.progress_file, str(share).encode()),
        }
        if "clocks" in offered:
            offered |= _mended_tracks(offered)
        result = function(**{name: offered[name] for name in inspect.signature(function).parameters if name in offered})
        return {name: order.store.put_table(getattr(result, name)) for name in order.stage.outputs}
    except SpeechprepError as error:
        return error
    except OSError as error:
        return SpeechprepError.from_os_error(error)
    except Exception as error:  # One mission's surprise must not end the others.
        log = order.store.root / "errors" / f"{order.stage.name}-{time.time_ns()}.txt"
        write_atomically(log, traceback.format_exc().encode())
        return SpeechprepError(f"{order.stage.name} met an unexpected {type(error).__name__}. See {log}", order.track)


def _check_surroundings(order: Order) -> None:
    """On another machine, the result could come from other code, or land in a store that nobody reads."""
    if not order.progress_file.parent.is_dir():
        raise SpeechprepError(
            "is not seen by a worker. Put the input and OUT on a common file system.", order.store.root
        )
    for part, own in software(order.stage, order.libraries).items():
        if own != order.software[part]:
            raise SpeechprepError(f"{part} differs on a worker. Give all machines the same install, and run again.")


def _mended_tracks(offered: dict[str, Any]) -> dict[str, Any]:
    from speechprep.ingest.mending import mended

    tables = offered["clocks"], offered.get("bleed")
    return {
        "track": offered["track"] and mended(offered["track"], offered["speaker"], *tables),
        **{
            name: {speaker: mended(track, speaker, *tables) for speaker, track in offered[name].items()}
            for name in offered.keys() & {"tracks", "heard"}
        },
    }


def _read_input(order: Order, stored: list[tuple[str | None, str]]) -> Any:
    import pandas as pd

    tables = [order.store.get_table(name) for _, name in stored]
    if stored[0][0] is not None:
        return {speaker: table for (speaker, _), table in zip(stored, tables, strict=True)}
    table = pd.concat(tables, ignore_index=True)
    return table if order.speaker is None else table[table["speaker"] == order.speaker]
