"""Put the models' answers beside people's, and beside those of a simple rule."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from speechprep.core.tables import EVERYONE
from speechprep.dialogue.coding.acts import name_acts, split_acts
from speechprep.dialogue.coding.loops import find_callouts, find_loops, parts_by_row
from speechprep.dialogue.coding.model import Model
from speechprep.dialogue.coding.names import mentions
from speechprep.dialogue.coding.network import NO, YES
from speechprep.dialogue.coding.notation import has_part
from speechprep.dialogue.coding.partners import find_addressees, find_pairs
from speechprep.dialogue.coding.talk import REPLIES, Talk
from speechprep.evaluation.dialogue.examples import CodedMission

# The rules' lengths in words, chosen on MultiCAT's training and validation trials.
CALLOUT_WORDS = 4
SCORE_WORDS = (3, 7)


class Verdict(NamedTuple):
    task: str
    row: int
    truth: str
    chosen: str
    baseline: str
    probability: float = np.nan  # that `chosen` is right, if the outputs give one


def verdicts(mission: CodedMission, model: Model) -> Iterator[Verdict]:
    for judge in (_acts, _pairs, _callouts, _checkbacks, _affect, addressee_verdicts):
        yield from judge(mission, model)


def _acts(mission: CodedMission, model: Model) -> Iterator[Verdict]:
    """Acts are named within people's split, as in the paper. The split has its own score."""
    acts = dict(mission.acts())
    named: Any = name_acts(mission.view, model, list(acts)).itertuples()
    for (span, act), ours in zip(acts.items(), named, strict=True):
        yield Verdict("act", span.row, act.fine, ours.act, "s", ours.probability)
        if act.coarse:
            yield Verdict("coarse_act", span.row, act.coarse, ours.coarse_act, "statement", ours.coarse_probability)
    rows = {span.row for span in acts}
    true, found = (
        {span[:2] for span in spans if span.first and span.row in rows}
        for spans in (acts, split_acts(mission.view, model))
    )
    yield from _sets("split", true, dict.fromkeys(found, np.nan), set())


def _pairs(mission: CodedMission, model: Model) -> Iterator[Verdict]:
    rows = mission.coded_rows("adjacency_pairs")
    found = find_pairs(mission.view, model, rows)
    yield from _sets(
        "pair",
        mission.links("adjacency_pairs"),
        found,
        {pair for pair in mission.talk.replies(rows) if pair[1] == pair[0] + 1},
    )


def _callouts(mission: CodedMission, model: Model) -> Iterator[Verdict]:
    """From the text alone to each utterance's part and the state of its loop."""
    talk, coded, true = mission.talk, mission.coded_rows("clc_label"), set(mission.callouts())
    callouts, probability = find_callouts(mission.view, model, {})
    loops = {loop.callout: loop for loop in find_loops(mission.view, model, callouts, {})}
    closed, parts = {callout for callout, _ in mission.links("clc_label")}, parts_by_row(list(loops.values()))
    for row in talk.rows if coded else ():
        long, found = len(talk.words[row]) >= CALLOUT_WORDS, row in loops
        verdict = (row, _yes(row in true), _yes(found), _yes(long), probability[row] if found else 1 - probability[row])
        yield Verdict("callout_whole_trial", *verdict[:4])
        if row in coded:
            yield Verdict("callout", *verdict)
            states = (
                _state(row in true, row in closed),
                _state(found, found and bool(loops[row].checkbacks)),
                _state(long, _turn_passes(talk, row)),
            )
            yield Verdict("loop", row, *states)
            closes = has_part(mission.table.at[row, "clc_label"], "c")
            yield Verdict(
                "closing", row, _yes(closes), _yes("closing" in parts.get(row, ())), _yes("thank" in talk.words[row])
            )


def _checkbacks(mission: CodedMission, model: Model) -> Iterator[Verdict]:
    """Given people's call-outs, as in the paper."""
    talk, true, callouts = mission.talk, mission.links("clc_label"), mission.callouts()
    loops = {loop.callout: loop for loop in find_loops(mission.view, model, callouts, {})}
    closed = {callout for callout, _ in true}
    for row, loop in loops.items():
        answers = (row in closed, bool(loop.checkbacks), _turn_passes(talk, row))
        yield Verdict("closed", row, _yes(answers[0]), _yes(answers[1]), _yes(answers[2]), loop.probability)
    # The paper's candidates: also those that come too late for the model to consider.
    candidates = (
        (row, reply) for row in callouts for reply in talk.not_by(talk.speakers[row], talk.rows[row + 1 :], REPLIES)
    )
    for row, reply in candidates:
        found = loops[row].checkbacks
        answers = ((row, reply) in true, reply in found, reply == row + 1)
        yield Verdict("checkback", row, _yes(answers[0]), _yes(answers[1]), _yes(answers[2]), found.get(reply, np.nan))
    scores = mission.examples()["checkback_score"].answers
    named = zip(scores.items(), *model["checkback_score"].classify(mission.view.pairs(list(scores))), strict=True)
    for ((row, reply), score), ours, probability in named:
        by_length = 1 + sum(len(talk.words[reply]) >= words for words in SCORE_WORDS)
        yield Verdict("checkback_score", row, score, ours, str(by_length), probability)


def _affect(mission: CodedMission, model: Model) -> Iterator[Verdict]:
    for task in ("sentiment", "emotion"):
        true = mission.labels(task)
        for row, ours, probability in zip(
            true, *model[task].classify(mission.view.utterances(list(true))), strict=True
        ):
            yield Verdict(task, row, true[row], ours, "neutral", probability)


def addressee_verdicts(mission: CodedMission, model: Model) -> Iterator[Verdict]:
    talk, found = mission.talk, find_addressees(mission.view, model)
    # Roles recur from team to team, and so make better classes than speakers do.
    roles = {speaker: role for speaker, role in zip(talk.speakers, mission.table["role"], strict=True) if role}
    for row, true in mission.labels("addressee").items():
        named = (name for _, name in talk.listeners([row]) if mentions(talk.words[row], talk.names[name]))
        truth, chosen, baseline = (roles.get(name, name) for name in (true, found[row][0], next(named, EVERYONE)))
        yield Verdict("addressee", row, truth, chosen, baseline, found[row][1])


def _sets(task: str, true: set[Any], found: dict[Any, float], baseline: set[Any]) -> Iterator[Verdict]:
    for item in sorted({*true, *found, *baseline}):
        yield Verdict(
            task, item[0], _yes(item in true), _yes(item in found), _yes(item in baseline), found.get(item, np.nan)
        )


def _turn_passes(talk: Talk, row: int) -> bool:
    return (row, row + 1) in talk.replies([row])


def _yes(answer: bool) -> str:
    return YES if answer else NO


def _state(callout: bool, answered: bool) -> str:
    return "none" if not callout else "closed" if answered else "open"
