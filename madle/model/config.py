"""The model's settings. The defaults are the paper's model; the other values are its ablations."""

from dataclasses import dataclass
from typing import Literal

from madle.support.settings import Settings

WIDTH = 256
WINDOW = 32  # differences that a token of the dynamic block attends to, itself included


@dataclass(frozen=True)
class ModelConfig(Settings):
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

    def check(self) -> None:
        self.require(min(self.layers, self.top_k, self.bank_size) >= 1, "layers, top_k and bank_size >= 1")
        self.require(0 <= self.dropout < 1, "0 <= dropout < 1")

    @property
    def causal(self) -> bool:
        """Whether one pass over a recording gives the states of all its prefixes."""
        incremental = self.dynamic_split and self.dynamic_attention == "window" and not self.dynamic_bank
        return incremental and self.backbone != "bilstm"

    def streaming_obstacles(self) -> list[str]:
        """The settings, as `name=value`, for which there is no incremental step."""
        free = ("layers", "dropout", "top_k", "bank_size")
        paper = vars(ModelConfig())
        return [f"{name}={value}" for name, value in vars(self).items() if name not in free and value != paper[name]]
