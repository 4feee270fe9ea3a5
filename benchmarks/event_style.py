"""Compare the event labels on bare text and on the same words in Whisper's case and punctuation.

Usage: SPEECHPREP_PUBLIC_DATA=FOLDER python benchmarks/event_style.py WORK [--model base.en]

MultiCAT's test trials have no audio here, so espeak-ng reads them aloud. Whisper's case and punctuation are then copied
to the words that it heard rightly. The voice has no question's intonation, so Whisper goes by the words alone.
"""

import argparse
import io
import subprocess
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from event_labels import ACTS, SETTINGS, TEST_LABELS, by_dialog_acts, public_corpus, score

from speechprep.config import TranscribeSettings
from speechprep.core.tables import PIECES, make_table
from speechprep.dialogue.events.rules import label_names
from speechprep.evaluation.dialogue.events import with_event_labels
from speechprep.speech.transcription.transcribe import transcribe_track

MARKS = ".,?!"


def heard(texts: list[str], track: Path, model: str) -> list[str]:
    clips, pieces, start = [], [], 0.0
    for text in texts:
        command = ["espeak-ng", "-v", "en-us", "--stdin", "--stdout"]
        clip, rate = soundfile.read(io.BytesIO(subprocess.check_output(command, input=text.encode())), dtype="int16")
        clips += [clip, np.zeros(rate, "int16")]
        pieces.append(("voice", start, start + min(25, len(clip) / rate), 1.0))
        start += len(clip) / rate + 1
    soundfile.write(track, np.concatenate(clips), rate)
    pieces = make_table(PIECES, pieces)
    transcript = transcribe_track(track, pieces, TranscribeSettings(model=model, language="en")).transcript
    return pieces["start"].map(transcript.set_index("start")["text"]).fillna("").tolist()


def restyled(text: str, written: str) -> str:
    words, theirs = text.split(), written.split()
    plain = [word.strip(MARKS).lower() for word in theirs]
    for kind, start, end, first, last in SequenceMatcher(None, text.split(), plain, autojunk=False).get_opcodes():
        if kind == "equal":
            words[start:end] = theirs[first:last]
        elif kind == "replace" and theirs[last - 1][-1] in MARKS:
            words[end - 1] += theirs[last - 1][-1]
    return " ".join(words)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path, help="a scratch folder, which keeps Whisper's text for the next run")
    parser.add_argument("--model", default="base.en")
    args = parser.parse_args()
    plain = with_event_labels(public_corpus(parser), TEST_LABELS).query("text != ''")
    args.work.mkdir(parents=True, exist_ok=True)
    written = []
    for name, mission in plain.groupby("mission"):
        if not (path := args.work / f"{name}-{args.model}.txt").exists():
            path.write_text("\n".join(heard(list(mission["text"]), args.work / "voice.wav", args.model)), "utf-8")
        written += path.read_text("utf-8").split("\n")
    styles = {"bare": plain, "whisper": plain.assign(text=list(map(restyled, plain["text"], written)))}
    print(f"{styles['whisper']['text'].str.contains(f'[{MARKS}]').mean():.0%} of the utterances got punctuation")
    for title, names, choose in (
        ("Model-labelled", sorted(label_names(SETTINGS)), pd.DataFrame),
        ("People's dialog acts", ACTS, by_dialog_acts),
    ):
        scores = pd.DataFrame({style: score(choose(table), names)["f1"] for style, table in styles.items()})
        print(f"\n{title}\n{scores.assign(difference=scores['whisper'] - scores['bare']).round(3)}")


if __name__ == "__main__":
    main()
