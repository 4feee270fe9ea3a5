"""A study as a Prefect flow, for a lab to call, serve or deploy.

python flows/study.py INPUT OUT [CONFIG.yaml]
"""

import sys

import speechprep  # first, because it turns Prefect's telemetry off

# isort: split
from prefect import flow

from speechprep.pipeline.server import prefect_server


@flow(name="study")
def study(input: str, out: str, config: str | None = None) -> list[str]:
    """Bring `out` up to date with the recordings, and return the missions' names. Only what is new is done."""
    results = speechprep.run(input, out, config=config)
    if results.failures:
        # Prefect stores this text, so the causes stay in `out`.
        raise speechprep.SpeechprepError(f"{len(results.failures)} missions failed. summary.csv gives the causes.")
    return results.missions


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    try:
        with prefect_server():
            study(*sys.argv[1:])
    except speechprep.SpeechprepError as error:
        sys.exit(f"study: {error}")
