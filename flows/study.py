"""A study as a Prefect flow. Run it once, or serve it as a deployment on a lab's server (PREFECT_API_URL).

Copy this file to add steps of your own. `measure_talk_time` shows how.
"""

import argparse
import os
import sys
from pathlib import Path

import speechprep  # first, because it turns Prefect's telemetry off

# isort: split
from prefect import flow, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE

from speechprep.pipeline.execution.flow import private_errors
from speechprep.pipeline.execution.server import prefect_server

# Results hold transcripts, so Prefect must not save them. It also stores the text of whatever a task raises, which
# can quote a transcript. Inside `with private_errors()`, that text is only printed.
private_task = task(cache_policy=NO_CACHE, persist_result=False)


@flow(name="study")
def study(input: str, out: str, config: str | None = None) -> list[str]:
    """Bring `out` up to date with the recordings, and return the missions' names. Only what is new is done."""
    missions = find_study(input, out, config)
    results = run_stages_and_write_outputs(input, out, config, wait_for=[missions])
    if "utterances" in results.names:
        measure_talk_time(results)
    if results.failures:
        raise speechprep.SpeechprepError(f"{len(results.failures)} missions failed. summary.csv gives the causes.")
    return results.missions


@private_task
def find_study(input: str, out: str, config: str | None) -> list[str]:
    """Find the recordings, log how much there is to do, and return the missions' names."""
    with private_errors():
        jobs = speechprep.status(input, out, config=config).query("state != 'skipped'")
    missions = list(jobs["mission"].unique())
    get_run_logger().info("Missions: %d. Jobs to run: %d.", len(missions), sum(jobs["state"] == "would run"))
    return missions


@private_task
def run_stages_and_write_outputs(input: str, out: str, config: str | None) -> speechprep.Results:
    """Run the stages that are not cached, as a subflow with one task per job, and write the tables to `out`."""
    with private_errors():
        return speechprep.run(input, out, config=config)


@private_task
def measure_talk_time(results: speechprep.Results) -> None:
    """A lab's own step: show each speaker's utterances and seconds of speech on the run's page."""
    with private_errors():
        utterances = results.utterances.assign(seconds=lambda rows: rows["end"] - rows["start"])
        totals = utterances.groupby(["mission", "speaker"])["seconds"].agg(utterances="size", seconds="sum")
    create_table_artifact(totals.round(2).reset_index().to_dict("records"), key="talk-time")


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
