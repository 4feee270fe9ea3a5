"""Tables 1 to 3 of Soares et al. (2024), by `speechprep evaluate`, with the range over seeds.

    python benchmarks/paper_tables.py WORK_FOLDER TABLE [--seeds 0 1 2]

Each seed's tables are kept in the work folder, and only missing ones are computed.
"""

import argparse
import ast
import os
from pathlib import Path

import numpy as np
import pandas as pd

import speechprep
from speechprep.coordination.series import shuffled_turns
from speechprep.core.tables import FEATURES

# The paper infers every noise level on synthetic data. Its errors fit values scaled over all speakers together.
SYNTHETIC = {
    "zscore.features": "pitch,intensity",
    "zscore.scope": "everyone",
    "fit.walk_noise": "infer",
    "fit.observation_noise": "infer",
}


def first_fifty_steps(path, folder):
    """The authors' synthetic files hold 100 steps. They declare 50, which is what the paper used."""
    table = pd.read_csv(path, dtype=str)
    table = table.map(lambda cell: repr(ast.literal_eval(cell)[:50]) if cell.startswith("[") else cell)
    table.to_csv(folder / path.name, index=False)
    return folder / path.name


def with_teams(path, folder):
    """The file names no teams, but a team's missions A and B have consecutive trial numbers, the odd one first."""
    table = pd.read_csv(path, dtype=str)
    table.assign(team=(table["experiment_id"].str[1:].astype(int) + 1) // 2).to_csv(folder / path.name, index=False)
    return folder / path.name


def with_shuffled_values(path, seed):
    """Each speaker's values in random order. Times, links and scores stay."""
    rng, table = np.random.default_rng(seed), pd.read_csv(path, dtype=str)
    for row, cells in table.iterrows():
        (order,) = shuffled_turns(np.array(ast.literal_eval(cells["vocalic_subjects"])), 1, rng)
        for name in FEATURES:
            table.loc[row, name] = repr(np.array(ast.literal_eval(cells[name]))[order].tolist())
    table.to_csv(copy := path.with_stem(f"shuffled{seed}"), index=False)
    return copy


def evaluated(dataset, kind, seeds, **options):
    tables = []
    for seed in seeds:
        out = dataset.with_name(f"{dataset.stem}-{kind}-{seed}")
        if not (out / "evaluation.json").exists():
            speechprep.evaluate(dataset, out, only=kind, seed=seed, workers=1, **options)
        tables.append(pd.read_csv(next(out.glob(f"*{kind}.csv"))))
    return pd.concat(tables)


def show(table, keys, values):
    print(table.groupby(keys, sort=False)[values].agg(["mean", "min", "max"]).round(4).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "table", choices=["x_data", "c_data_low", "random_data", "2", "3", "3-shuffled", "recovery", "influence"]
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    data = Path(os.environ["SPEECHPREP_PUBLIC_DATA"]) / "coordination"
    asist = with_teams(data / "asist_data.csv", args.folder)
    by = ["mission_order", "advisor_condition"]

    if args.table == "2":
        found = evaluated(asist, "prediction", args.seeds)
        show(found, ["forecast", "ahead"], ["rmse", "excess_over_zero", "excess_se", "beats_zero", "missions"])
    elif args.table == "3":
        show(evaluated(asist, "score", args.seeds, by=by), [*by, "model"], ["mae"])
    elif args.table == "3-shuffled":
        tables = [
            evaluated(with_shuffled_values(asist, seed), "score", [seed], by=by, model="voc") for seed in args.seeds
        ]
        show(pd.concat(tables).query("model == 'voc'"), by, ["mae"])
    elif args.table in ("recovery", "influence"):
        print(evaluated(asist, args.table, args.seeds[:1]).round(3).to_string(index=False))
    else:  # a column of Table 1
        column = first_fifty_steps(data / f"synthetic/{args.table}.csv", args.folder)
        found = evaluated(column, "prediction", args.seeds, model="voc", settings=SYNTHETIC)
        show(found, ["forecast", "ahead"], ["rmse", "missions"])
