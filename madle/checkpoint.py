"""A checkpoint: one safetensors file with half-precision weights, and everything else as JSON metadata."""

import hashlib
import json
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from madle.audio.grid import FrontEndConfig
from madle.errors import MadleError
from madle.evidence.calibration import Calibration
from madle.evidence.scale import Scale
from madle.model.config import ModelConfig
from madle.model.encoders.base import Extractor
from madle.model.encoders.netvlad import LogMel
from madle.model.network import Network
from madle.support.files import ASSETS, replacing

FORMAT = 1
BUNDLED = ASSETS / "demonstration.safetensors"


@dataclass
class Checkpoint:
    network: Network
    front_end: FrontEndConfig = field(default_factory=FrontEndConfig)
    calibration: Calibration = field(default_factory=Calibration)
    card: dict[str, Any] = field(default_factory=dict)
    # Digests of the speaker ids and audio that the weights, and the calibration, have met.
    trained_on: list[str] = field(default_factory=list)
    calibrated_on: list[str] = field(default_factory=list)
    id: str = "unsaved"
    extractor: Extractor = field(default_factory=LogMel)

    @property
    def scale(self) -> Scale:
        return self.calibration.scale

    @property
    def feature_shape(self) -> tuple[int, int]:
        """Of one segment."""
        return self.extractor.rows_a_second * self.front_end.segment_seconds, self.extractor.width

    def save(self, path: Path) -> None:
        from safetensors.torch import save

        halved = dict(self.network.named_parameters())
        tensors = {
            name: (value.half() if name in halved else value).cpu().contiguous()
            for name, value in self.network.state_dict().items()
        }
        checksum = _checksum(tensors)
        self.id = hashlib.sha256(f"{checksum} {self.calibration}".encode()).hexdigest()[:12]
        fields = {
            "format": FORMAT,
            "id": self.id,
            "checksum": checksum,
            "model": asdict(self.network.config),
            "front_end": asdict(self.front_end),
            "calibration": asdict(self.calibration),
            "card": self.card,
            "trained_on": self.trained_on,
            "calibrated_on": self.calibrated_on,
        }
        with replacing(path) as temporary:
            temporary.write_bytes(save(tensors, {"madle": json.dumps(fields)}))

    @classmethod
    def load(cls, path: str | Path | None = None) -> "Checkpoint":
        """By default, the bundled demonstration model."""
        from safetensors import SafetensorError, safe_open

        path = Path(path or BUNDLED)
        if not path.is_file():
            raise MadleError(f"there is no model file {path}; check the path, or make one with madle train")
        try:
            with safe_open(path, "pt") as file:
                fields = json.loads((file.metadata() or {})["madle"])
                if fields["format"] != FORMAT:
                    raise MadleError(f"{path} has format {fields['format']}, and this madle reads {FORMAT}; upgrade it")
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if _checksum(tensors) != fields["checksum"]:
                raise MadleError(f"the weights in {path} are damaged; copy the file again")
            with torch.device("meta"):  # random weights would take longer to draw than these to read
                network = Network(ModelConfig(**fields["model"]))
            weights = {
                name: value.float() if value.dtype == torch.half else value.clone() for name, value in tensors.items()
            }
            network.load_state_dict(weights, assign=True)
            return cls(
                network.eval().requires_grad_(False),
                FrontEndConfig(**fields["front_end"]),
                Calibration(**fields["calibration"]),
                *(fields[name] for name in ("card", "trained_on", "calibrated_on", "id")),
            )
        except (SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise MadleError(f"{path} is not a whole madle checkpoint; give a file that madle train wrote") from error


def _checksum(tensors: dict[str, torch.Tensor]) -> int:
    value = 0
    for name in sorted(tensors):
        value = zlib.crc32(tensors[name].numpy().data, value)
    return value
