"""The sequence model whose last state is the query `q`: the paper's GRU, or one from its table X."""

import torch
from torch import Tensor, nn

from madle.model.config import WIDTH, ModelConfig
from madle.model.transformer import Block


class Recurrent(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        both_ways = config.backbone == "bilstm"
        self.rnn = (nn.GRU if config.backbone == "gru" else nn.LSTM)(
            WIDTH,
            WIDTH // 2 if both_ways else WIDTH,
            config.layers,
            batch_first=True,
            dropout=config.dropout if config.layers > 1 else 0,
            bidirectional=both_ways,
        )

    def initialise(self, gate_memory: int) -> None:
        """With PyTorch's default weights, the top of eight layers barely depends on the input.

        Units of the first and the top layer start out remembering for up to `gate_memory` steps. The
        state then sums up a speaker, and does not drift on recordings longer than the training crops.
        """
        for name, parameter in self.rnn.named_parameters():
            if name.startswith("bias"):
                nn.init.zeros_(parameter)
            else:
                for gate in parameter.data.split(self.rnn.hidden_size):
                    nn.init.orthogonal_(gate)
        for layer in sorted({0, self.rnn.num_layers - 1}):
            keep_gate = getattr(self.rnn, f"bias_hh_l{layer}").data.split(self.rnn.hidden_size)[1]
            keep_gate.uniform_(1, gate_memory).log_()

    def forward(self, x: Tensor) -> Tensor:
        """[B, T, 256] -> the top layer's state after each segment, [B, T, 256]"""
        # Under autocast, cuDNN would take float16 whatever was asked for, and small gradients would vanish.
        with torch.autocast("cuda", enabled=False):
            states = self.rnn(x.float() if x.is_cuda else x)[0]
        if self.rnn.bidirectional:  # the backward half has read everything at position 0
            ahead, back = states.chunk(2, -1)
            return torch.cat([ahead, back.flip(1)], -1)
        return states

    def step(self, x: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """More segments through the GRU. [B, T, 256], [B, layers, 256] -> as `forward`, and the new `hidden`."""
        states, hidden = self.rnn(x, hidden.transpose(0, 1).contiguous())
        return states, hidden.transpose(0, 1)


class Attentive(nn.Module):
    """A causal Transformer with sinusoidal positions."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(WIDTH, 2 * WIDTH) for _ in range(config.layers))

    def forward(self, x: Tensor) -> Tensor:
        rates = 10_000 ** -torch.linspace(0, 1, WIDTH // 2, device=x.device)
        angles = torch.arange(x.shape[1], device=x.device)[:, None] * rates
        x = x + torch.cat([angles.sin(), angles.cos()], -1)
        for block in self.blocks:
            x = block(x, causal=True)
        return x
