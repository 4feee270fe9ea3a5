"""Do the intervals cover as often as they claim? Coordination and noise are drawn from each form's own prior."""

import argparse

import numpy as np
import pandas as pd

from speechprep.config import FitSettings
from speechprep.coordination.evidence import Evidence, turn_taking
from speechprep.coordination.posterior import sample_posterior
from speechprep.coordination.simulate import simulate
from speechprep.core.errors import DataError
from speechprep.core.tables import FEATURES

SECONDS, UTTERANCES, LINKS = 300, 60, 15
FORMS = {
    "changing": {},
    "constant": {"constant": True},
    "discrete": {"discrete": True},
    "discrete-constant": {"discrete": True, "constant": True},
    "inferred-noise": {"walk_noise": "infer", "observation_noise": "infer"},
}


def trial(settings, rng):
    steps = np.sort(rng.choice(SECONDS, UTTERANCES, replace=False))
    speech = turn_taking(steps, rng.integers(1, 3, UTTERANCES).cumsum() % 3, pd.DataFrame(0.0, steps, FEATURES))
    drawn = simulate(Evidence(SECONDS, [speech], rng.choice(steps, LINKS, replace=False)), settings, rng)
    try:
        draws = sample_posterior(drawn.evidence, settings).coordination.reshape(SECONDS, -1)
    except DataError:
        return {"not converged": 1}
    truth = drawn.coordination.astype("float32")[:, None]
    # An interval of 0s and 1s must cover too often. A rank with ties broken at random is uniform all the same.
    rank = (draws < truth).mean(axis=1) + rng.random(SECONDS) * (draws == truth).mean(axis=1)
    return {
        "95 % covers": np.mean(abs(rank - 0.5) < 0.475),
        "50 % covers": np.mean(abs(rank - 0.5) < 0.25),
        "bias": np.mean(draws.mean(axis=1) - truth[:, 0]),
        "absolute error": np.mean(abs(draws.mean(axis=1) - truth[:, 0])),
        "not converged": 0,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["voc", "voclink"])
    parser.add_argument("form", choices=FORMS)
    parser.add_argument("--missions", type=int, default=200)
    parser.add_argument("--seed", type=int, default=100)
    args = parser.parse_args()
    # At the default noise links count for so little that voclink would be voc again.
    chosen = FitSettings(model=args.model, link_noise=2, **FORMS[args.form])
    table = pd.DataFrame(trial(chosen, rng) for rng in np.random.default_rng(args.seed).spawn(args.missions))
    print(args.model, args.form, table.agg(["mean", "sem"]).round(3).to_string(), sep="\n")
