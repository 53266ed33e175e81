"""The model's settings. The defaults are the paper's model; the other values are its ablations, or our additions."""

from dataclasses import dataclass
from typing import Literal

from madle.support.settings import Settings

WIDTH = 256
WINDOW = 32  # differences that a token of the dynamic block attends to, itself included


@dataclass(frozen=True)
class ModelConfig(Settings):
    encoder: str = "netvlad"  # or a Whisper model's hub id or folder
    encoder_bits: int = 32  # or 8, in the products of a pretrained encoder's layers
    feature_dropout: float = 0.5  # of a pretrained encoder's features
    backbone: Literal["gru", "lstm", "bilstm", "transformer"] = "gru"
    layers: int = 8
    dropout: float = 0.7  # between the backbone's layers
    memory: Literal["similarity", "none", "full", "fifo"] = "similarity"
    top_k: int = 5  # also the length of the FIFO memory
    bank_size: int = 4096
    dynamic: bool = True
    dynamic_bank: bool = False  # whether the dynamic memory, too, reads only the last `bank_size` segments
    dynamic_split: bool = True
    dynamic_pooling: bool = True
    dynamic_batch_norm: bool = False
    dynamic_attention: Literal["window", "unmasked"] = "window"
    fusion: Literal["hierarchical", "addition", "concatenation", "self_attention"] = "hierarchical"
    probe_share: float = 0.0  # of the score that comes from a linear probe on the mean features
    average_from: int = 0  # the segment from which on the network's scores are averaged; 0 for never

    def check(self) -> None:
        self.require(min(self.layers, self.top_k, self.bank_size) >= 1, "layers, top_k and bank_size >= 1")
        for name in ("dropout", "feature_dropout"):
            self.require(0 <= getattr(self, name) < 1, f"0 <= {name} < 1")
        self.require(0 <= self.probe_share <= 1, "probe_share from 0 to 1")
        self.require(self.average_from >= 0, "average_from >= 0")
        self.require(self.encoder_bits in (8, 32), "encoder_bits of 8 or 32")
        self.require(bool(self.encoder), "an encoder")

    @property
    def is_pretrained(self) -> bool:
        return self.encoder != "netvlad"

    def averaged(self, segments: int) -> range:
        """The segments whose scores are averaged after so many. None are, if each would cost a pass over all."""
        is_cheap = self.causal and self.memory != "full"
        return range(self.average_from, segments + 1) if self.average_from and is_cheap else range(0)

    @property
    def causal(self) -> bool:
        """Whether one pass over a recording gives the states of all its prefixes."""
        incremental = self.dynamic_split and self.dynamic_attention == "window" and not self.dynamic_bank
        return incremental and self.backbone != "bilstm"

    def streaming_obstacles(self) -> list[str]:
        """The settings, as `name=value`, for which there is no incremental step."""
        free = {"encoder", "encoder_bits", "feature_dropout", "layers", "dropout", "top_k", "bank_size"}
        free |= {"probe_share", "average_from"}
        paper = vars(ModelConfig())
        return [f"{name}={value}" for name, value in vars(self).items() if name not in free and value != paper[name]]
