"""The sampler against the PyMC transcription of the model: does it agree, and how much faster is it?

    python benchmarks/sampler.py WORK agree --pymc pymc-env/bin/python --model link --increments
    python benchmarks/sampler.py WORK speed --pymc pymc-env/bin/python
    python benchmarks/sampler.py WORK scaling

`pymc_model.py` says how to make that environment. Times are CPU seconds and include warm-up.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import arviz
import numpy as np
import pandas as pd

from speechprep.config import EntrainmentSettings, FitSettings, ZscoreSettings
from speechprep.coordination.entrainment import mission_entrainment
from speechprep.coordination.influence import mission_influence
from speechprep.coordination.model import make_model
from speechprep.coordination.posterior import converge, fit_mission, mission_evidence, sample_posterior
from speechprep.coordination.series import zscore_series
from speechprep.io.dataset import read_dataset

MISSION = "T000613"
DATASET = Path(os.environ["SPEECHPREP_PUBLIC_DATA"]) / "coordination/asist_data.csv"


def scored_missions():
    return {
        name: (*zscore_series(utterances, utterances, ZscoreSettings()), links, mission)
        for name, (utterances, links, mission) in read_dataset(DATASET).items()
    }


def baseline(args, folder):
    """PyMC's chains. Those already in the folder are used again."""
    paths = [Path(folder) / f"{args.model}-{seed}.npz" for seed in range(args.chains)]
    for seed, path in enumerate(paths):
        if not path.exists():
            script = Path(__file__).with_name("pymc_model.py")
            options = [f"--seed={seed}", *["--increments"] * args.increments]
            subprocess.run([args.pymc, script, DATASET, MISSION, args.model, path, *options], check=True)
    chains = [np.load(path) for path in paths]
    return {name: np.array([chain[name] for chain in chains]) for name in chains[0]}


def by_parameter(statistic, draws):
    return statistic(arviz.convert_to_dataset(draws.astype("float64")))["x"].to_numpy()


def agree(args):
    theirs = baseline(args, args.work)
    ours = sample_posterior(mission_evidence(*scored_missions()[MISSION]), FitSettings(model=args.model, draws=2000))
    pairs = {"coordination": (ours.coordination.transpose(1, 2, 0), theirs["coordination"])}
    if ours.noise:
        pairs["state noise"] = (np.stack(list(ours.noise.values()), axis=-1), theirs["state_noise"])
    print(f"PyMC: {theirs['divergences'].sum()} divergences")
    for name, pair in pairs.items():
        squares = [(draws - draws.mean(axis=(0, 1))) ** 2 for draws in pair]
        for method, both in {"mean": pair, "variance": squares}.items():
            gap = np.subtract(*(draws.mean(axis=(0, 1), dtype="float64") for draws in both))
            errors = gap / np.hypot(*(by_parameter(arviz.mcse, draws) for draws in both))
            print(
                f"{name}, {method}: largest gap {abs(gap).max():.4f}; in Monte Carlo errors, "
                f"{np.sqrt(np.mean(errors**2)):.2f} root mean square and {abs(errors).max():.2f} at most"
            )


def speed(args):
    with tempfile.TemporaryDirectory(dir=args.work) as folder:
        theirs = baseline(args, folder)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        words = ["fit", DATASET, "-o", Path(folder) / "out", "--workers=1", f"--model={args.model}"]
        subprocess.run([sys.executable, "-m", "speechprep", *words], check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        summary = pd.read_csv(Path(folder) / "out/summary.csv")
    ess, seconds = by_parameter(arviz.ess, theirs["coordination"]).min(), theirs["seconds"].sum()
    print(f"PyMC: lowest bulk ESS {ess:.0f} in {seconds:.0f} s, {ess / seconds:.1f} a second")

    rates = []
    for seed in range(6):
        model = make_model(mission_evidence(*scored_missions()[MISSION]), FitSettings(model=args.model))
        rng, started = np.random.default_rng(seed), time.process_time()
        levels = model.coordination(converge(model, rng).draws, rng)
        taken = time.process_time() - started
        rates.append(by_parameter(arviz.ess, levels.transpose(1, 2, 0)).min() / taken)
    rate = np.median(rates[1:])  # the first loads the compiled code, and PyMC's clock leaves that out too
    print(f"ours: {rate:.0f} a second ({min(rates[1:]):.0f} to {max(rates[1:]):.0f}), {rate * seconds / ess:.0f} times")

    each = (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / len(summary)
    drawing = theirs["drawing_seconds"].sum()
    needed = {"in proportion": seconds * 1000 / ess, "with its warm-up in full": seconds - drawing * (1 - 1000 / ess)}
    print(f"speechprep fit: {each:.2f} s a mission over {len(summary)} missions")
    print(f"  lowest ESS {summary['ess_min'].min():.0f}, highest R-hat {summary['rhat_max'].max():.4f}")
    for how, cost in needed.items():
        print(f"  PyMC to an ESS of 1,000, {how}: {cost:.0f} s, {cost / each:.0f} times as long")


def scaling(_):
    """Long missions are real ones laid end to end. The shortest comes twice, to load the compiled code."""
    missions = list(scored_missions().values())
    for parts in (1, 1, 2, 4, 7, 11):
        costs = []
        for first, seed in product(range(0, 44, 11), range(2)):
            utterances, links = (
                pd.concat(
                    mission[table].assign(step=mission[table]["step"] + 1025 * index)
                    for index, mission in enumerate(missions[first : first + parts])
                )
                for table in (0, 1)
            )
            utterances["speaker"] = utterances["speaker"].str[-1]
            started = time.process_time()
            mission_influence(utterances)
            mission_entrainment(utterances, EntrainmentSettings())
            fit = fit_mission(utterances, links, pd.DataFrame({"seconds": [1025 * parts]}), FitSettings(seed=seed))
            costs.append((time.process_time() - started, len(utterances), fit.summary["ess_min"].item()))
        seconds, count, ess = np.mean(costs, axis=0)
        print(f"{parts * 17} minutes: {seconds:.2f} s, {1000 * seconds / count:.1f} ms an utterance, ESS {ess:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("what", choices=["agree", "speed", "scaling"])
    parser.add_argument("--pymc", default=sys.executable, help="a Python that has PyMC")
    parser.add_argument("--model", choices=["voc", "link", "voclink"], default="voc")
    parser.add_argument("--chains", type=int, default=4)
    parser.add_argument("--increments", action="store_true", help="see pymc_model.py")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    {"agree": agree, "speed": speed, "scaling": scaling}[arguments.what](arguments)
