"""The paper's model written out in PyMC, with every latent state sampled: the oracle and the baseline for speed.

It shares no code with speechprep. PyMC pins an older Numba, so give it an environment of its own:

    python -m venv pymc-env && pymc-env/bin/pip install pymc pandas
    pymc-env/bin/python benchmarks/pymc_model.py DATASET.csv MISSION MODEL DRAWS.npz

Each call samples one chain. `sampler.py` puts chains together and compares them with speechprep's.
"""

import argparse
import ast
import time

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

FEATURES = ["pitch", "intensity", "jitter", "shimmer"]


def build(row, name, link_noise, increments):
    def cell(column):
        return np.array(ast.literal_eval(row[column]))

    with pm.Model() as model:
        mu, seconds = pm.Normal("mu", 0, 5), int(row["num_time_steps_in_coordination_scale"])
        if increments:
            walk = mu + pm.Normal("increments", 0, 0.5, shape=seconds).cumsum()
        else:
            walk = pm.GaussianRandomWalk("u", sigma=0.5, init_dist=pm.Normal.dist(mu, 0.5), shape=seconds)
        coordination = pm.Deterministic("coordination", pm.math.sigmoid(walk))
        if "link" in name:
            links = cell("conversational_semantic_link_time_steps_in_coordination_scale")
            pm.Normal("links", coordination[links], link_noise, observed=np.ones(len(links)))
        if "voc" in name:
            speakers = cell("vocalic_subjects")
            own, other = cell("vocalic_previous_time_same_subject"), cell("vocalic_previous_time_diff_subject")
            values = pd.DataFrame({feature: cell(feature) for feature in FEATURES}).groupby(speakers)
            scores = values.transform(lambda column: (column - column.mean()) / column.std(ddof=0)).to_numpy()

            noise = pm.HalfNormal("state_noise", 1, shape=len(FEATURES))
            initial = pm.Normal("initial", 0, 1, shape=(speakers.max() + 1, len(FEATURES)))
            states = pm.Flat("states", shape=scores.shape)
            before = pt.concatenate([states, initial])[np.where(own >= 0, own, len(own) + speakers)]
            level = (coordination[cell("vocalic_time_steps_in_coordination_scale")] * (other >= 0))[:, None]
            blend = pm.Normal.dist((1 - level) * before + level * states[other], noise)
            pm.Potential("transitions", pm.logp(blend, states).sum())
            pm.Normal("values", states, 0.1, observed=scores)
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for argument in ("dataset", "mission", "model", "output"):
        parser.add_argument(argument)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--target-accept", type=float, default=0.9, help="the paper's, and faster than PyMC's 0.8")
    parser.add_argument("--link-noise", type=float, default=5.0)
    parser.add_argument("--increments", action="store_true", help="sample the walk's increments, as `link` needs")
    args = parser.parse_args()

    mission = pd.read_csv(args.dataset).set_index("experiment_id").loc[args.mission]
    with build(mission, args.model, args.link_noise, args.increments):
        pm.NUTS()  # fills the cache of compiled code, so that the clock leaves compiling out
        started = time.process_time()
        trace = pm.sample(
            args.draws,
            chains=1,
            target_accept=args.target_accept,
            random_seed=args.seed,
            progressbar=False,
            compute_convergence_checks=False,
        )
    np.savez(
        args.output,
        seconds=time.process_time() - started,
        drawing_seconds=float(trace.sample_stats["process_time_diff"].sum()),
        divergences=int(trace.sample_stats["diverging"].sum()),
        **{
            name: trace.posterior[name].to_numpy()[0]
            for name in ("coordination", "state_noise")
            if name in trace.posterior
        },
    )
