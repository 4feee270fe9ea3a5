"""The commands, for Python. The command line calls the same functions."""

from speechprep.api.folders import load, share, store
from speechprep.api.missions import fit, label, run, status
from speechprep.api.models import evaluate, simulate, train
from speechprep.pipeline.output.results import Results

__all__ = ["Results", "evaluate", "fit", "label", "load", "run", "share", "simulate", "status", "store", "train"]
