"""MA-DLE (the paper's figure 2): segments' features in, scores out. `forward` reads a recording, `step` a segment."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from madle.audio.grid import MEL_BANDS
from madle.kernels import Backend
from madle.model.backbone import Attentive, Recurrent
from madle.model.banks import Banks
from madle.model.config import WIDTH, ModelConfig
from madle.model.encoders.base import Encoder
from madle.model.encoders.netvlad import NetVlad
from madle.model.encoders.projection import Projection
from madle.model.fusion import FUSIONS, Concatenation
from madle.model.memory import DYNAMIC_WIDTH, EARLIER, DynamicMemory, Retrieval, recall, retrieve
from madle.model.state import Change, State

LONGEST_RUN = EARLIER  # of segments in one step: more would overwrite each other in the dynamic memory


class Branches(NamedTuple):
    """What the fusion reads at one point of a recording."""

    query: Tensor
    recalled: Tensor | None
    dynamics: Tensor | None
    retrieval: Retrieval | None  # how the similarity memory chose what it recalled

    @property
    def recalled_rows(self) -> int:
        return 0 if self.recalled is None else self.recalled.shape[1]


class Stepped(NamedTuple):
    """The fields of each segment's `Reading`, stream after stream."""

    summary: Tensor
    scores: Tensor
    retrieved: Tensor
    similarity: Tensor


class Network(nn.Module):
    label_centre: Tensor
    label_scale: Tensor
    backend: Backend = "auto"  # of the kernels in a step

    def __init__(self, config: ModelConfig, feature_width: int = MEL_BANDS, targets: int = 1) -> None:
        super().__init__()
        self.config = config
        self.encoder: Encoder = Projection(feature_width, config.feature_dropout) if config.is_pretrained else NetVlad()
        self.backbone = Attentive(config) if config.backbone == "transformer" else Recurrent(config)
        self.dynamic = DynamicMemory(config) if config.dynamic else None
        # The paper's convolutional adapter: with a kernel of 1, it is a linear map of each token.
        self.adapter = nn.Linear(DYNAMIC_WIDTH, WIDTH) if config.dynamic else nn.Identity()
        has_memory = config.dynamic or config.memory != "none"
        self.fusion = (FUSIONS[config.fusion] if has_memory else Concatenation)(config)
        self.head = nn.Linear(self.fusion.width, targets)  # a row for each
        self.register_buffer("label_centre", torch.zeros(targets))  # training may set both from its labels
        self.register_buffer("label_scale", torch.ones(targets))

    @classmethod
    def untrained(
        cls, config: ModelConfig, gate_memory: int = 1, feature_width: int = MEL_BANDS, targets: int = 1
    ) -> "Network":
        network = cls(config, feature_width, targets)
        if isinstance(network.backbone, Recurrent):
            network.backbone.initialise(gate_memory)
        return network

    def forward(self, features: Tensor, ends: Sequence[int] | None = None) -> Tensor:
        """The whole-recording pass: the scores after each of `ends` segments (default: the last).

        [B, T, rows, width] -> [B, len(ends), targets], not yet clamped to the scales.
        """
        return self.scores(self.branches(self.encoder(features), ends or [features.shape[1]]))

    def step(self, features: Tensor, state: State, banks: Banks, slots: Tensor) -> Stepped:
        """T more segments [B, T, rows, width] of the streams in these different `slots` [B].

        It never recomputes history. `state` is changed last, so a step of one segment that fails can be run again.
        """
        stepped, change = self.try_step(features, state, banks, slots)
        state.apply(slots, change)
        return stepped

    def try_step(self, features: Tensor, state: State, banks: Banks, slots: Tensor) -> tuple[Stepped, Change]:
        """`step`, but `state` is left as it is. What is put in the banks, the next step overwrites."""
        summaries, *changed = self.advance(features, *state.of(slots).tensors())
        change = Change(*changed)
        found = banks.recall(slots, change.numbers, change.embeddings, change.queries)
        scores = self.score(change.queries.flatten(0, 1), found.rows, change.dynamics.flatten(0, 1))
        return Stepped(summaries, scores, found.segments, found.similarity), change

    def advance(self, features: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """All of a step that comes before retrieval: the summaries, then the fields of a `Change`.

        It takes a `State` as its tensors, so that it can be exported.
        """
        assert isinstance(self.backbone, Recurrent) and self.dynamic is not None
        before, segments = State(*state), features.flatten(0, 1)
        numbers = before.seen[:, None] + torch.arange(features.shape[1], device=features.device)
        embeddings = self.encoder(segments).view(-1, features.shape[1], WIDTH)
        queries, hidden = self.backbone.step(embeddings, before.hidden)

        x = torch.cat([before.embedding[:, None], embeddings], 1)
        tokens, keys, values = self.dynamic.step(x, before.keys, before.values, before.seen - 1, self.backend)
        differences = numbers[..., None]  # n + 1 segments have n
        sums = before.token_sum[:, None] + (tokens * (differences > 0)).cumsum(1)
        dynamics = sums / differences.clamp(min=1)
        change = Change(
            numbers, embeddings, queries, dynamics, keys.transpose(1, 2), values.transpose(1, 2), hidden, sums[:, -1]
        )
        return self.encoder.summary(segments), *change

    def branches(self, x: Tensor, ends: Sequence[int]) -> list[Branches]:
        """Run the backbone and both memories over the embeddings `x` [B, T, 256]."""
        if len(ends) > 1 and not self.config.causal:
            return [self.branches(x, [end])[0] for end in ends]
        x = x[:, : max(ends)]
        queries = self.backbone(x)
        first = max(0, x.shape[1] - self.config.bank_size) if self.config.dynamic_bank else 0
        dynamics = None if self.dynamic is None else self.dynamic(x[:, first:])
        directions = F.normalize(x.detach().float(), dim=-1)

        def at(end: int) -> Branches:
            query = queries[:, end - 1]
            retrieval = (
                retrieve(self.config, directions[:, :end], query) if self.config.memory == "similarity" else None
            )
            own_dynamics = None if dynamics is None else dynamics[:, end - first - 1]
            return Branches(query, recall(self.config, x[:, :end], retrieval), own_dynamics, retrieval)

        return [at(end) for end in ends]

    def scores(self, points: Sequence[Branches]) -> Tensor:
        """[B, len(points), targets]. Points that recall equally many rows share one batch."""
        batches = [_stacked(list(alike)) for _, alike in groupby(points, lambda point: point.recalled_rows)]
        return torch.cat([self.score(*batch) for batch in batches]).unflatten(0, (len(points), -1)).transpose(0, 1)

    def fuse(self, query: Tensor, recalled: Tensor | None, dynamics: Tensor | None) -> Tensor:
        return self.fusion(query, recalled, self.adapter(dynamics))

    def score(self, query: Tensor, recalled: Tensor | None, dynamics: Tensor | None) -> Tensor:
        """[B, targets]"""
        return self.head(self.fuse(query, recalled, dynamics)).float() * self.label_scale + self.label_centre


def _stacked(points: Sequence[Branches]) -> tuple[Tensor, Tensor | None, Tensor | None]:
    queries, recalled, dynamics, _ = zip(*points, strict=True)
    return (
        torch.cat(queries),
        None if recalled[0] is None else torch.cat(recalled),
        None if dynamics[0] is None else torch.cat(dynamics),
    )
