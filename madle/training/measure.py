"""Everything that `madle eval` prints of held-out scores, and that a model's card holds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from madle.checkpoint import Checkpoint
from madle.corpora.example import Example
from madle.corpora.groups import groups_of
from madle.evidence.calibration import Calibration
from madle.evidence.change import differences
from madle.evidence.outcome import DURATIONS, Outcome
from madle.evidence.scale import lead_of
from madle.results.messages import target as described
from madle.training.baselines import ridge_score
from madle.training.metrics import LEAST_RESAMPLED, Case, accuracy, group, spearman, tidy
from madle.training.scored import Scored


def measure(
    model: Checkpoint, scored: Sequence[Scored], examples: Sequence[Example], by: Sequence[str] = ()
) -> dict[str, Any]:
    """Each target that has labels, under `targets`. The leading one's measures also stand at the top.

    `examples` are all the recordings, scored or not. `by` are headings of their table.
    """
    targets = {}
    for target, calibration in enumerate(model.calibrations):
        labelled = [item for item in scored if item.has_label(target)]
        if any(not item.is_copy for item in labelled):
            unscored = sum(not own.scorable and own.recording.scores[target] is not None for own in examples)
            targets[calibration.scale.name] = {"no_estimate": unscored, **_measure(calibration, target, labelled, by)}
    return {**(targets[lead_of(list(targets))] if targets else {}), "targets": targets}


def for_a_card(measures: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint is shared, and a column's small groups may be named by a person's id. They are left out."""

    def large(groups: dict[str, Any]) -> dict[str, Any]:
        return {name: own for name, own in groups.items() if own["speakers"] >= LEAST_RESAMPLED}

    by = {heading: large(groups) for heading, groups in measures.get("by", {}).items()}
    targets = {name: for_a_card(own) for name, own in measures.get("targets", {}).items()}
    return measures | {"by": by} | ({"targets": targets} if targets else {})


def _measure(calibration: Calibration, target: int, labelled: Sequence[Scored], by: Sequence[str]) -> dict[str, Any]:
    """Altered copies count only in `by_channel`."""
    scale = calibration.scale
    scored, copies = [item for item in labelled if not item.is_copy], [item for item in labelled if item.is_copy]
    recordings = [item.example.recording for item in scored]
    cases = [_cases(calibration, target, item) for item in scored]
    ends = [own[-1] for own in cases]
    baselines = [item.baselines[scale.name] for item in scored]
    scores = {
        "model": [case.score for case in ends],
        "constant": [own["median"] for own in baselines],
        "ridge": [scale.clamp(ridge_score(own, item.example)) for own, item in zip(baselines, scored, strict=True)],
    }
    if probed := [scale.clamp(own[target]) for item in scored if (own := item.prediction.probe_scores)]:
        scores["probe"] = probed
    labels, speakers = np.array([case.label for case in ends]), [case.speaker for case in ends]
    constant_cases = [
        case._replace(score=own["median"], interval=scale.around(own["median"], own["median_half_width"]))
        for case, own in zip(ends, baselines, strict=True)
    ]
    return {
        "target": described(calibration),
        "recordings": len(scored),
        "speakers": len(set(speakers)),
        "calibrates_itself": scored[0].flags is None,
        **{name: accuracy(np.array(own), labels, speakers, scale.cut_off) for name, own in scores.items()},
        "spearman": spearman(np.array(scores["model"]), labels),
        "at_end": group(ends),
        "constant_interval": group(constant_cases),
        "by_gender": dict(sorted(_groups(zip([own.gender for own in recordings], ends, strict=True)).items())),
        "by_speech_seconds": _groups((str(DURATIONS[row]), case) for own in cases for row, case in enumerate(own[:-1])),
        "by_channel": _groups((item.example.channel, _cases(calibration, target, item)[-1]) for item in copies),
        "by": {
            heading: dict(sorted(_groups(zip(groups_of(recordings, heading), ends, strict=True)).items()))
            for heading in by
        },
        "change": _change(calibration, [_as_seen(item.outcome(target, scale), item) for item in scored]),
    }


def _cases(calibration: Calibration, target: int, item: Scored) -> list[Case]:
    """What a user would have seen after each of DURATIONS that the recording reaches, then at its end."""
    outcome = item.outcome(target, calibration.scale)
    durations = [*DURATIONS[: outcome.durations], outcome.seconds]
    points = zip(outcome.scores, durations, item.flags or [[]] * len(durations), strict=True)
    return [_case(calibration, outcome, *point) for point in points]


def _case(calibration: Calibration, outcome: Outcome, score: float, seconds: float, flags: Sequence[str]) -> Case:
    interval = None if "unfamiliar" in flags else calibration.interval(calibration.scale.rounded(score), seconds)
    return Case(outcome.speaker, score, outcome.label, interval)


def _as_seen(outcome: Outcome, item: Scored) -> Outcome:
    return outcome._replace(flags=item.flags[-1] if item.flags else ())


def _groups(named_cases: Iterable[tuple[str | None, Case]]) -> dict[str, Any]:
    by_name: defaultdict[str, list[Case]] = defaultdict(list)
    for name, case in named_cases:
        if name:
            by_name[name].append(case)
    return {name: group(cases) for name, cases in by_name.items()}


def _change(calibration: Calibration, outcomes: Sequence[Outcome]) -> dict[str, Any] | None:
    """Here a recording is a pair of successive visits."""
    cases = [
        _case(calibration.change, pair, pair.scores[-1], pair.seconds, pair.flags) for pair in differences(outcomes)
    ]
    if not cases:
        return None
    scores, labels = np.array([(case.score, case.label) for case in cases]).T
    if not calibration.change.half_widths:  # the whole scale would cover everything
        cases = [case._replace(interval=None) for case in cases]
    return {
        **group(cases),
        "no_change_mae": tidy(abs(labels).mean()),
        "spearman": spearman(scores, labels),
        "validated": calibration.change.validated,
        "evidence": calibration.change.evidence,
    }
