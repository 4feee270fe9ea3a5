"""What each command says of its result."""

from contextlib import suppress
from typing import Any


def show(command: str, result: Any, options: dict[str, Any]) -> int:
    """Print it, and return the exit status."""
    if command == "status":
        with suppress(BrokenPipeError):  # as under `| head`
            _print_status(result)
        return int((result["state"] == "failed").any())
    if command == "store":
        spare = "were pruned" if options.get("prune") else "are needed by no output, and --prune deletes them"
        print(
            f"The store holds {result.kept / 1e6:.1f} MB for its outputs. Another {result.spare / 1e6:.1f} MB {spare}."
        )
        return 0
    if command == "share":
        print(f"The copy is in {options['out']}. The key to its codes, sharing-key.csv, stays in {options['results']}")
        return 0
    if command == "simulate":
        print(f"The results are in {options['out']}. Fit simulated.csv with --set zscore.scope=none")
        return 0
    if command == "train":
        print(result.to_string(index=False, float_format="{:.3f}".format, na_rep=""))
        return 0
    if command == "evaluate":
        for name, table in result.tables.items():
            print(f"{name}\n{table.to_string(index=False, float_format='{:.3f}'.format, na_rep='')}\n")
        print(f"The results are in {options['out']}")
        return int(bool(result.failures))
    done = len(result.missions) - len(result.failures)
    print(f"{done} of {len(result.missions)} missions succeeded. The results are in {options['out']}")
    return int(bool(result.failures))


def _print_status(jobs: Any) -> None:
    for mission, rows in jobs.groupby("mission", sort=False):
        if not mission:
            print("skipped:", *(f"  {row.file}: {row.reason}" for row in rows.itertuples()), sep="\n")
            continue
        facts = rows.iloc[0]["team":].dropna()
        print(f"{mission}: {', '.join(f'{name} {_plain(value)}' for name, value in facts.items())}")
        for row in rows[rows["file"] != ""].drop_duplicates("speaker").itertuples():
            print(f"  {row.speaker}{f' ({row.role})' if row.role else ''}: {row.file}")
        for note in rows["notes"].iloc[0].splitlines():
            print(f"  note: {note}")
        if (rows["state"] == "cached").all():
            print("  all stages cached")
            continue
        for (stage, state, reason), alike in rows.groupby(["stage", "state", "reason"], sort=False):
            speakers = ", ".join(alike["speaker"])
            print(f"  {stage:<18}{state}{f': {reason}' if reason else ''}{f' ({speakers})' if speakers else ''}")


def _plain(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
