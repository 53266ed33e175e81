"""The paper's tables V to XIII: each row's settings, and the figures that the paper gives for it."""

from typing import NamedTuple


class Row(NamedTuple):
    name: str
    settings: str  # as for --set, separated by spaces
    quoted_mae: float | None = None
    quoted_rmse: float | None = None

    @property
    def overrides(self) -> dict[str, str]:
        return {name: value for name, _, value in (setting.partition("=") for setting in self.settings.split())}


class Table(NamedTuple):
    title: str
    rows: list[Row]  # one of them has no settings: the full model
    quoted_on: str = "DAIC-WOZ"


NO_MEMORY = "memory=none dynamic=false"
OURS = 4.31, 5.49


def _backbone(name: str, settings: str, without: tuple[float, float], with_: tuple[float, float]) -> list[Row]:
    return [Row(f"{name}, no memory", f"{settings} {NO_MEMORY}", *without), Row(f"{name}, memory", settings, *with_)]


def _sweep(symbol: str, setting: str, figures: dict[float, tuple[float, float]]) -> list[Row]:
    return [Row(f"{symbol} = {value}", f"{setting}={value}", *quoted) for value, quoted in figures.items()]


TABLES = {
    "V": Table(
        "Memory banks",
        [
            Row("Baseline", NO_MEMORY, 4.85, 6.05),
            Row("Full", "memory=full dynamic=false", 4.78, 6.10),
            Row("FIFO", "memory=fifo dynamic=false", 4.93, 6.24),
            Row("Similarity", "dynamic=false", 4.56, 5.89),
            Row("Similarity and dynamic", "", *OURS),
        ],
    ),
    "VI": Table(
        "Components",
        [
            Row("Baseline", NO_MEMORY, 5.16, 6.32),
            Row("Without similarity", "memory=none", 4.89, 5.99),
            Row("Without dynamic", "dynamic=false", 4.82, 5.87),
            Row("Without hierarchical fusion", "fusion=concatenation", 4.79, 5.81),
            Row("Full model", "", 4.68, 5.72),
        ],
        "E-DAIC",
    ),
    "VII": Table(
        "The dynamic encoder",
        [
            Row("Split, pooling, no batch norm", "", *OURS),
            Row("Without split", "dynamic_split=false", 4.56, 5.81),
            Row("Without pooling", "dynamic_pooling=false", 4.61, 5.67),
            Row("With batch norm", "dynamic_batch_norm=true", 4.49, 5.56),
            Row("Unmasked attention", "dynamic_attention=unmasked"),
        ],
    ),
    "VIII": Table(
        "Fusion",
        [
            Row("Addition", "fusion=addition", 4.57, 5.74),
            Row("Concatenation", "fusion=concatenation", 4.64, 5.81),
            Row("Self-attention", "fusion=self_attention", 4.69, 5.88),
            Row("Hierarchical", "", *OURS),
        ],
    ),
    "IX": Table(
        "Loss", [Row("MAE", "loss=mae", 4.39, 5.84), Row("RMSE", "loss=rmse", 4.51, 5.62), Row("Smooth L1", "", *OURS)]
    ),
    "X": Table(
        "Backbones",
        [
            *_backbone("GRU, 1 layer", "layers=1", (4.86, 6.37), (4.51, 6.13)),
            *_backbone("GRU, 2 layers", "layers=2", (4.91, 6.28), (4.42, 6.01)),
            *_backbone("GRU, 4 layers", "layers=4", (4.89, 6.13), (4.45, 5.91)),
            *_backbone("LSTM", "backbone=lstm layers=2", (4.57, 6.01), (4.35, 5.68)),
            *_backbone("BiLSTM", "backbone=bilstm layers=2", (4.65, 6.14), (4.44, 6.07)),
            *_backbone("Transformer", "backbone=transformer layers=2", (4.74, 6.11), (4.68, 5.98)),
            *_backbone("GRU, 8 layers", "", (4.85, 6.05), OURS),
        ],
    ),
    "XI": Table(
        "K",
        [
            *_sweep("K", "top_k", {1: (4.56, 5.99), 3: (4.41, 5.68)}),
            Row("K = 5", "", *OURS),
            *_sweep("K", "top_k", {7: (4.33, 5.65), 9: (4.45, 5.66)}),
        ],
    ),
    "XII": Table(
        "Beta of Smooth L1",
        [
            *_sweep("beta", "beta", {0: (4.39, 5.84), 0.5: (4.27, 5.56)}),
            Row("beta = 1", "", *OURS),
            *_sweep("beta", "beta", {1.5: (4.42, 5.67), 2: (4.68, 5.98)}),
        ],
    ),
    "XIII": Table(
        "Memory length, in segments",
        [
            *_sweep(
                "L",
                "dynamic_bank=true bank_size",
                {5: (4.73, 5.98), 10: (4.56, 5.79), 15: (4.41, 5.67), 20: (4.46, 5.65)},
            ),
            *_sweep(
                "L",
                "dynamic_bank=true bank_size",
                {25: (4.35, 5.66), 30: (4.30, 5.51), 35: (4.33, 5.47), 40: (4.29, 5.56)},
            ),
            Row("Whole bank", ""),
        ],
    ),
}
