"""The paper's figures 1 and 5."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import Tensor

from madle.checkpoint import Checkpoint
from madle.corpora.example import Example, labelled
from madle.errors import MadleError
from madle.model.network import Branches

EXAMPLES = 3


@torch.no_grad()
def _pass(model: Checkpoint, example: Example) -> tuple[Tensor, Branches]:
    x = model.network.encoder(torch.from_numpy(example.whole())[None])
    return x[0], model.network.branches(x, [example.segments])[0]


def similarity_figure(model: Checkpoint, examples: Sequence[Example]) -> Figure:
    """Figure 1: each segment's cosine with the backbone's last output, for the first recordings and for all."""
    passes = (_pass(model, example) for example in examples)
    curves = [F.cosine_similarity(x, end.query).numpy() for x, end in passes]
    figure = Figure((11, 2.8), layout="constrained")
    *singles, overall = figure.subplots(1, min(EXAMPLES, len(curves)) + 1, sharey=True)
    for number, (axes, curve) in enumerate(zip(singles, curves, strict=False), 1):
        axes.bar(np.arange(len(curve)) * model.front_end.segment_seconds, curve, model.front_end.segment_seconds)
        axes.set(title=f"Recording {number}", xlabel="Seconds of speech")
    singles[0].set_ylabel("Cosine with the GRU output")
    share = np.linspace(0, 1, 21)
    aligned = [np.interp(share, np.linspace(0, 1, len(curve)), curve) for curve in curves]
    low, middle, high = np.percentile(aligned, [25, 50, 75], axis=0)
    overall.fill_between(share, low, high, alpha=0.25)
    overall.plot(share, middle)
    overall.set(title=f"Median and quartiles of {len(curves)}", xlabel="Share of the recording")
    return figure


@torch.no_grad()
def tsne_figure(model: Checkpoint, examples: Sequence[Example], baseline: Checkpoint | None) -> Figure:
    """Figure 5: what the head reads, by the leading target's label. Without memory, that is the GRU's output
    alone, from `baseline` if there is one."""
    from sklearn.manifold import TSNE

    scale = model.calibration.scale
    examples, labels = labelled(examples, model.targets.index(scale.name))
    if len(examples) < 5:
        raise MadleError(f"t-SNE needs 5 or more recordings with 10 s of speech, and there are {len(examples)}")
    ends = [_pass(model, example)[1] for example in examples]
    alone = [_pass(baseline, example)[1] for example in examples] if baseline else ends
    panels = {
        f"Without memory ({'a separate model' if baseline else 'the GRU output'})": [end.query for end in alone],
        "With memory": [model.network.fuse(end.query, end.recalled, end.dynamics) for end in ends],
    }
    figure = Figure((10, 4), layout="constrained")
    for axes, (title, vectors) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        points = TSNE(perplexity=min(30, (len(examples) - 1) / 3), random_state=0).fit_transform(
            torch.cat(vectors).numpy()
        )
        dots = axes.scatter(*points.T, c=labels, vmin=scale.lowest, vmax=scale.highest)
        axes.set(title=title, xticks=[], yticks=[])
    bar = figure.colorbar(dots, ax=figure.axes, ticks=[*scale.bands.values(), scale.highest] if scale.bands else None)
    bar.set_label(f"The label: {scale.title}", parse_math=False)
    return figure
