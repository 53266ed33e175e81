"""How a model is trained. `--set name=value` overrides any field here, of the model or of the front end."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from madle.audio.grid import FrontEndConfig
from madle.errors import MadleError
from madle.model.config import ModelConfig
from madle.support.settings import Settings

if TYPE_CHECKING:
    from madle.checkpoint import Checkpoint

EFFECTS = ("reverberation", "microphone", "noise", "band_limit", "codec")


MEL_SETTINGS = ("gain_db", *EFFECTS)
WEIGHTLESS = ("probe_share", "average_from")  # settings of a model that shape no weight
WHISPER_TINY = ModelConfig(encoder="openai/whisper-tiny", encoder_bits=8, dropout=0.1, probe_share=0.6, average_from=60)


@dataclass(frozen=True)
class Recipe(Settings):
    model: ModelConfig = WHISPER_TINY
    front_end: FrontEndConfig = field(default_factory=FrontEndConfig)

    epochs: int = 70  # an epoch reads each recording, or one crop of it, once
    batch_size: int = 16
    gate_memory: int = 30  # segments that the slowest recurrent units start out remembering; 1 for zero biases
    optimiser: Literal["adam", "adamw"] = "adamw"
    learning_rate: float = 5e-4  # it follows a cosine to zero
    warm_up: float = 0.1  # the share of the steps over which the rate rises
    weight_decay: float = 0.05
    clip_norm: float = 1.0  # 0 for none
    loss: Literal["smooth_l1", "mae", "rmse"] = "smooth_l1"
    beta: float = 1.0
    rescale_head: bool = True  # whether the head's output starts at the labels' median, in units of their deviation
    precision: Literal["auto", "float32"] = "auto"  # auto: bfloat16 products, where the hardware has them

    shortest_crop: int = 10  # seconds of speech
    longest_crop: int = 80  # 0 for whole recordings
    prefixes: int = 1  # further points of a crop that the loss is taken at
    averaging: float = 0.3  # the last share of the steps, whose weights are averaged
    keep: Literal["last", "best_dev"] = "last"
    folds: int = 5  # of the cross-validation that calibrates; 0 for none

    copies: int = 3  # of each recording through other channels, for calibration and for `altering`
    altering: float = 0.7  # the chance that a crop comes from such a copy
    mixing: float = 1.0  # the chance that a crop is mixed with another speaker's
    gain_db: float = 0.0
    reverberation: float = 0.0  # the chance that a crop of Mel frames meets this effect
    microphone: float = 0.0
    noise: float = 0.0
    band_limit: float = 0.0
    codec: float = 0.0

    def check(self) -> None:
        self.require(
            min(self.epochs, self.batch_size, self.gate_memory) >= 1, "epochs, batch_size and gate_memory >= 1"
        )
        self.require(self.learning_rate > 0, "learning_rate > 0")
        for name in ("weight_decay", "clip_norm", "beta", "prefixes", "gain_db", "copies"):
            self.require(getattr(self, name) >= 0, f"{name} >= 0")
        for name in ("warm_up", "averaging", "altering", "mixing", *EFFECTS):
            self.require(0 <= getattr(self, name) <= 1, f"{name} from 0 to 1")
        crops = self.longest_crop == 0 or 2 <= self.shortest_crop <= self.longest_crop
        self.require(crops, "2 <= shortest_crop <= longest_crop, or longest_crop = 0")
        self.require(self.folds == 0 or self.folds >= 2, "folds of 0, or 2 or more")
        for name in MEL_SETTINGS:
            if getattr(self, name) and self.model.is_pretrained:
                raise MadleError(
                    f"{name} alters Mel frames, which {self.model.encoder} does not read; see --recipe mel"
                )

    @property
    def chances(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in EFFECTS}

    @property
    def copies_needed(self) -> int:
        return self.copies if self.altering or self.folds else 0

    def flat(self) -> dict[str, Any]:
        settings = asdict(self)
        return {**settings.pop("model"), **settings.pop("front_end"), **settings}

    def with_settings(self, texts: Mapping[str, str]) -> "Recipe":
        if unknown := [name for name in texts if name not in self.flat()]:
            raise MadleError(f"there is no setting {unknown[0]!r}; choose from {', '.join(self.flat())}")
        return self.overridden(texts, model=self.model.overridden(texts), front_end=self.front_end.overridden(texts))


def adapting(start: "Checkpoint", name: str | None, texts: Mapping[str, str]) -> Recipe:
    """The recipe for `--from`: the checkpoint's own model, in fewer and smaller steps."""
    config = start.network.config
    if name == "mel" and config.is_pretrained:
        raise MadleError(f"--recipe mel is for Mel frames, and this checkpoint reads {config.encoder}; leave it out")
    recipe = RECIPES[name or ("default" if config.is_pretrained else "mel")]
    recipe = replace(recipe, model=config, front_end=start.front_end, epochs=40, learning_rate=recipe.learning_rate / 3)
    chosen = recipe.with_settings(texts)
    fixed = [name for name in {**vars(config), **vars(start.front_end)} if name not in WEIGHTLESS]
    if changed := [name for name in fixed if chosen.flat()[name] != recipe.flat()[name]]:
        raise MadleError(f"--from keeps the checkpoint's {changed[0]}, so --set cannot change it")
    return chosen


RECIPES = {
    "default": Recipe(),
    "mel": Recipe(
        model=ModelConfig(dropout=0.1, average_from=60),
        altering=0.0,
        gain_db=3.0,
        reverberation=0.1,
        microphone=0.2,
        noise=0.2,
        band_limit=0.3,
        codec=0.1,
    ),
    # Section V-C as written.
    "paper": Recipe(
        model=ModelConfig(),
        epochs=500,
        batch_size=2,
        gate_memory=1,
        optimiser="adam",
        learning_rate=1e-3,
        warm_up=0.0,
        weight_decay=1e-5,
        clip_norm=0.0,
        rescale_head=False,
        precision="float32",
        longest_crop=0,
        prefixes=0,
        averaging=0.0,
        keep="best_dev",
        altering=0.0,
        mixing=0.0,
    ),
}
