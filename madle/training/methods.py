"""A methods section, filled from the checkpoint and the run. It states only what they record."""

from importlib.metadata import version
from typing import Any

from madle.audio.grid import MIN_SPEECH_SECONDS
from madle.checkpoint import Checkpoint
from madle.corpora.flow import CROSS_VALIDATION
from madle.evidence.verdict import CONSTANT, NO_CHANGE, RESAMPLES
from madle.results.describe import listed

LOSSES = {"smooth_l1": "a smooth L1 loss", "mae": "the mean absolute error", "rmse": "the root mean square error"}


def methods(model: Checkpoint, result: dict[str, Any]) -> list[str]:
    """Its paragraphs."""
    parts = (_model(model), _training(model), _intervals(model), _evaluation(model, result))
    return [" ".join(sentences) for sentences in parts]


def _model(model: Checkpoint) -> list[str]:
    config = model.network.config
    outcomes = listed([f"{scale.title} ({scale.range_text})" for scale in model.scales])
    encoder = "NetVLAD on 80 log Mel bands"
    if config.is_pretrained:
        encoder = (
            f"the frozen audio encoder of {config.encoder}, in {config.encoder_bits} bits, with the timing of pauses"
        )
    memories = [name for name, used in ((config.memory, config.memory != "none"), ("dynamic", config.dynamic)) if used]
    memory = f" with {' and '.join(memories)} memory" if memories else ""
    sentences = [
        f"{outcomes} {'were' if model.scales[1:] else 'was'} estimated from speech with madle {version('madle')} "
        f"(model {model.id}), an implementation of MA-DLE (arXiv 2606.11197).",
        "Audio was resampled to 16 kHz. Speech was found with Silero VAD, and only that attributed to the participant "
        f"was used, in segments of {model.front_end.segment_seconds} s. No other predictor was used.",
        f"Segments were encoded by {encoder}, and read by {config.layers} {config.backbone.upper()} layers{memory}.",
    ]
    if model.probe and config.probe_share:
        sentences.append(f"{config.probe_share:.0%} of each score came from ridge regression on the mean features.")
    return sentences


def _training(model: Checkpoint) -> list[str]:
    card, recipe = model.card, model.card["recipe"]
    start = f"adapted from model {card['adapted_from']['id']}" if "adapted_from" in card else "trained"
    sentences = [
        f"The model was {start} on {card['speakers']} speakers of {card['corpus']} ({card['speech_hours']} hours of "
        f"speech; scores: {card['scale']}), for {recipe['epochs']} epochs with {LOSSES[recipe['loss']]}, a learning "
        f"rate of {recipe['learning_rate']:.3g} and seed {card['seed']}.",
        "Missing scores were not imputed, and no score was reweighted or resampled for being rare.",
    ]
    if recipe.get("altering") and recipe.get("copies"):
        sentences.append(f"It also heard {recipe['copies']} copies of each recording through imitated channels.")
    if recipe["keep"] == "best_dev":
        sentences.append("The epoch was chosen on development speakers, who were kept out of the validation.")
    return sentences


def _intervals(model: Checkpoint) -> list[str]:
    card = model.card
    if not any(calibration.half_widths for calibration in model.calibrations):
        return ["Its errors on unseen speakers were never calibrated, so every interval is the whole scale."]
    if local := card.get("local_calibration"):
        source = f"its errors on {local['speakers']} unseen speakers of {local['corpus']}"
    elif card.get("hold_out"):
        source = f"cross-validation that left out one {card['hold_out']} at a time ({card['folds']} groups)"
    elif card.get("folds") == 1:
        source = "a group of speakers who were kept out of training"
    else:
        source = f"{card.get('folds', card['recipe']['folds'])}-fold cross-validation"
    return [
        f"Its 90% conformal prediction intervals came from {source}, with each person counting once and none on both "
        "sides of a split.",
        f"A target was called validated if, over at least {CONSTANT.least_speakers} unseen people, its mean absolute "
        "error (MAE) was below that of the best constant (by gender, where known), with a 95% bootstrap interval of "
        "the difference that excluded zero.",
    ]


def _evaluation(model: Checkpoint, result: dict[str, Any]) -> list[str]:
    everyone, analysed = result["flow"]["listed"], result["flow"]["analysed"]
    counts = (
        f"{analysed['recordings']} recordings of {analysed['people']} people in {result['corpus']}, out of "
        f"{everyone['recordings']} recordings of {everyone['people']} people listed"
    )
    if result["split"] == CROSS_VALIDATION:
        design = f"Performance is that of this internal validation, on {counts}. It set the intervals too."
    else:
        split = "" if result["split"] == "all" else f" (the {result['split']} split)"
        design = f"Performance was measured on {counts}{split}. Speakers known to have trained the model were left out."
    sentences = [
        design,
        f"An estimate needed {MIN_SPEECH_SECONDS} s of the participant's speech.",
        "We report the MAE, the root mean square error, Lin's concordance, and the slope and intercept of the labels' "
        f"regression on the estimates, with 95% intervals from {RESAMPLES} resamples of people, beside the training "
        "median and ridge regression on Mel statistics.",
        "A share of 0 or 1, and every coverage, has Wilson's interval on the number of people.",
    ]
    if by := list(result.get("by", ())):
        sentences.append(f"Errors and coverage are also given by {' and by '.join(by)}.")
    if any(measures["change"] for measures in result["targets"].values()):
        sentences.append("Change was the difference between a person's successive visits.")
        if any(calibration.change.half_widths for calibration in model.calibrations):
            sentences.append(
                "Its interval came from unseen people's own pairs of visits, and it was called validated if it beat "
                f"no change in the same way, over at least {NO_CHANGE.least_speakers} people."
            )
        else:
            sentences.append("The model was not calibrated on visits, so a change has no interval.")
    return sentences
