"""Each command's arguments and help."""

import argparse
from importlib.metadata import version

import speechprep
from speechprep.pipeline.stages import DEFAULT_OUT, EVALUATIONS, NAMES


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="speechprep", description=speechprep.__doc__)
    parser.add_argument("--version", action="version", version=f"speechprep {version('speechprep')}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(
        name: str, summary: str, source: str = "", about_source: str = "", out: str = DEFAULT_OUT
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        if source:
            sub.add_argument(source, metavar=source.upper(), help=about_source)
        sub.add_argument("-o", "--out", default=out, help="the folder for results (default: %(default)s)")
        sub.add_argument("-c", "--config", help="a YAML file of settings")
        sub.add_argument(
            "--set", dest="settings", action="append", type=_setting, metavar="SECTION.KEY=VALUE", help="one setting"
        )
        return sub

    recordings = "a mission's folder, a study's folder, or a manifest"
    run = command("run", "take recordings to utterances, a dataset and a coordination curve", "input", recordings)
    run.add_argument("--until", metavar="STAGE", help=f"the last stage to run: {', '.join(NAMES)}")
    run.add_argument("--force", metavar="STAGE", action="append", help="run this stage even if it is cached")
    status = command("status", "show what was found, what is cached, what would run and why", "input", recordings)
    status.add_argument("--save-manifest", metavar="FILE", help="write what was found as a new manifest, to edit")
    dataset = ("dataset", "a CSV file with one row per mission")
    coded = "multicat.db or a table of coded utterances"
    fit = command("fit", "fit the coordination model to a dataset", *dataset)
    evaluate = command(
        "evaluate",
        "evaluate the model on a dataset, or the machine against corrections or people's codes",
        "dataset",
        f"{dataset[1]}, the folder of a run with corrected missions, or {coded}",
        "evaluation",
    )
    evaluate.add_argument("--only", metavar="NAME", action="append", help=f"one of {', '.join(EVALUATIONS)}")
    evaluate.add_argument("--by", metavar="COLUMN", action="append", help="also give score and influence per group")
    evaluate.add_argument("--team", metavar="COLUMN", help="the column that names each mission's team (default: team)")
    simulate = command("simulate", "draw a dataset from the coordination model", out="simulation")
    simulate.add_argument("--level", type=float, help="a constant level of coordination (default: drawn by the model)")
    simulate.add_argument("--missions", metavar="N", type=int, help="how many missions")
    for name in ("seconds", "utterances", "speakers", "links"):
        simulate.add_argument(f"--{name}", metavar="N", type=int, help=f"{name} in each mission")
    for sub in (fit, evaluate, simulate):
        sub.add_argument("--model", metavar="NAME", help="none, voc, link or voclink (default)")
        sub.add_argument("--seed", metavar="N", type=int, help="seeds the sampler and simulations")
    for sub in (fit, evaluate):
        sub.add_argument("--mission", dest="missions", metavar="ID", action="append", help="use only this mission")
    label = command(
        "label",
        "label and link a transcript",
        "transcript",
        "a table (speaker, start, end, text), TextGrid, EAF file or log",
    )
    store = commands.add_parser("store", help="show the size of a run's cache, or prune it")
    store.add_argument("out", metavar="OUT", nargs="?", default=DEFAULT_OUT, help="the folder of a run")
    store.add_argument("--prune", action="store_true", help="delete what no output needs")
    train = command("train", "train the dialogue and event models on utterances that people coded", out="model")
    train.add_argument("coded", metavar="CODED", nargs="+", help=coded)
    about_share = "copy a run's tables and report, with no audio, text, paths or names"
    share = commands.add_parser("share", help=about_share, description=about_share, argument_default=argparse.SUPPRESS)
    share.add_argument("results", metavar="OUT", help="the folder of a run")
    share.add_argument("-o", "--out", metavar="FOLDER", required=True, help="a new folder for the copy")
    kinds = "mission, team, condition, role, label, feature or a column of the manifest"
    share.add_argument("--keep", metavar="NAME", action="append", help=f"leave these as typed: {kinds}")
    for sub in (run, label, fit, evaluate):
        sub.add_argument("--workers", metavar="N", type=int, help="processes to use (default: one per core, up to 8)")
    for sub in (run, fit, label):
        sub.add_argument("--drop-missions", action="store_true", help="go on although OUT holds other missions")
    return parser


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write section.key=value, such as transcribe.model=base.en, not '{text}'")
    return name.strip(), value.strip()
