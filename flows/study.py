"""A study as a Prefect flow. Run it once, or serve it as a deployment on a lab's server (PREFECT_API_URL)."""

import argparse
import os
import sys
from pathlib import Path

import speechprep  # first, because it turns Prefect's telemetry off

# isort: split
from prefect import flow

from speechprep.pipeline.execution.server import prefect_server


@flow(name="study")
def study(input: str, out: str, config: str | None = None) -> list[str]:
    """Bring `out` up to date with the recordings, and return the missions' names. Only what is new is done."""
    try:
        results = speechprep.run(input, out, config=config)
    except speechprep.SpeechprepError as error:
        # Prefect stores what is raised, and a cause can quote a file. So it goes only to this process's output.
        print(f"study: {error}", file=sys.stderr)
        results = None
    if results is None:
        raise speechprep.SpeechprepError("the run could not start or finish. Its process printed the cause.")
    if results.failures:
        raise speechprep.SpeechprepError(f"{len(results.failures)} missions failed. summary.csv gives the causes.")
    return results.missions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=os.path.abspath)
    parser.add_argument("out", type=os.path.abspath)
    parser.add_argument("config", type=os.path.abspath, nargs="?")
    parser.add_argument("--serve", action="store_true", help="wait for runs that are started from the server")
    parser.add_argument("--cron", help="serve, and also run on this schedule, such as '0 2 * * *' (UTC)")
    options = vars(parser.parse_args())
    serve, cron = options.pop("serve"), options.pop("cron")
    if (serve or cron) and not os.environ.get("PREFECT_API_URL"):
        parser.error("a deployment needs a lab's server. Set PREFECT_API_URL.")
    with prefect_server():
        if serve or cron:
            # One run at a time, as they share a folder.
            study.serve(Path(options["out"]).name, parameters=options, cron=cron, limit=1)
        else:
            study(**options)


if __name__ == "__main__":
    try:
        main()
    except speechprep.SpeechprepError as error:
        sys.exit(f"study: {error}")
