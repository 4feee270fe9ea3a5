"""The command line. Each command parses its words and calls the function of the same name."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence

import speechprep
from speechprep.cli.interrupts import INTERRUPTED, run_interruptibly
from speechprep.errors import SpeechprepError


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a name that the terminal cannot show
    # Searching Prefect's many objects for garbage, during its import and again at exit, takes over a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    words = sys.argv[1:]
    return run_interruptibly(lambda: carry_out(words), lambda: _stopped(words))


def carry_out(words: Sequence[str]) -> int:
    """The exit status is 0 if every mission succeeded, 1 if any failed, and 2 if the command could not start."""
    # Imported here, where an interrupt is already in good hands.
    from speechprep.cli.parser import make_parser
    from speechprep.cli.printing import show

    options = vars(make_parser().parse_args(words))
    command = options.pop("command")
    if "settings" in options:
        options["settings"] = dict(options["settings"])
    try:
        result = getattr(speechprep, command)(**options)
    except SpeechprepError as error:
        print(f"speechprep: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return _stopped(words)
    return show(command, result, options)


def _stopped(words: Sequence[str]) -> int:
    resumes = " The same command carries on from here." if {*words[:1]} & {"run", "label", "fit"} else ""
    print(f"speechprep: stopped.{resumes}", file=sys.stderr)
    return INTERRUPTED
