"""How far the machine's utterances are from people's corrections."""

import jiwer
import pandas as pd

from speechprep.speech.transcription.guards import WORD

COUNTS = ("words", "word_errors", "utterances", "missed", "machine_utterances", "false")


def count_errors(machine: pd.DataFrame, corrected: pd.DataFrame) -> dict[str, int]:
    """Words are compared per speaker, without case or punctuation. So a split or a merge is no error."""
    counts = dict.fromkeys(COUNTS, 0) | {"utterances": len(corrected), "machine_utterances": len(machine)}
    for speaker in {*machine["speaker"], *corrected["speaker"]}:
        found, true = (table[table["speaker"] == speaker].sort_values("start") for table in (machine, corrected))
        heard, said = (WORD.findall(" ".join(table["text"]).lower().replace("\u2019", "'")) for table in (found, true))
        edits = jiwer.process_words(" ".join(said), " ".join(heard))
        counts["words"] += len(said)
        counts["word_errors"] += edits.substitutions + edits.deletions + edits.insertions
        counts["missed"] += _untouched(true, found)
        counts["false"] += _untouched(found, true)
    return counts


def error_rates(counts: pd.DataFrame) -> pd.DataFrame:
    """Percentages, beside the counts that they come from."""
    shares = {
        "wer": ("word_errors", "words"),
        "missed_pct": ("missed", "utterances"),
        "false_pct": ("false", "machine_utterances"),
    }
    rates = {
        name: 100 * counts[part] / counts[whole].where(counts[whole] > 0) for name, (part, whole) in shares.items()
    }
    return pd.concat([pd.DataFrame(rates), counts], axis=1)


def _untouched(rows: pd.DataFrame, others: pd.DataFrame) -> int:
    return sum(not ((others["start"] < row.end) & (others["end"] > row.start)).any() for row in rows.itertuples())
