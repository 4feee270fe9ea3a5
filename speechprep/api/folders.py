"""The commands on the folder of an earlier run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from speechprep.api.arguments import (
    AnyPath,
    as_path,
    plain_errors,
    several,
)
from speechprep.pipeline.commands.upkeep import StoreSize, survey_store
from speechprep.pipeline.output.folder import OutputFolder
from speechprep.pipeline.stages import DEFAULT_OUT

if TYPE_CHECKING:
    from speechprep.ingest.run_folder import Run


def load(out: AnyPath = DEFAULT_OUT) -> "Run":
    """The tables of an earlier run, or of a copy for sharing."""
    from speechprep.ingest.run_folder import Run

    with plain_errors():
        return Run(as_path(out))


def share(results: AnyPath, out: AnyPath, *, keep: str | Sequence[str] = ()) -> None:
    """Copy a run's tables and report to a new folder, with no audio, text, paths or names."""
    from speechprep.pipeline.commands.sharing import share_results

    with plain_errors():
        share_results(as_path(results), as_path(out), several(keep))


def store(out: AnyPath = DEFAULT_OUT, *, prune: bool = False) -> StoreSize:
    """The size of the store in `out`, and of what no output needs. `prune` deletes the latter."""
    folder = OutputFolder(as_path(out))
    with plain_errors(), folder.claimed_again():
        return survey_store(folder.store, prune=prune)
