"""A checkpoint: one safetensors file with half-precision weights, and everything else as JSON metadata."""

import hashlib
import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from madle.audio.grid import FrontEndConfig
from madle.errors import MadleError
from madle.evidence.calibration import Calibration
from madle.evidence.familiarity import Familiarity
from madle.evidence.scale import PHQ8, Scale, lead_of
from madle.model.config import ModelConfig
from madle.model.encoders.base import Extractor
from madle.model.encoders.netvlad import LogMel
from madle.model.encoders.whisper import Whisper, WhisperShape
from madle.model.network import Network
from madle.model.tally import Probe
from madle.support.files import ASSETS, replacing

FORMAT = 3
BUNDLED = ASSETS / "demonstration.safetensors"

Module = TypeVar("Module", bound=nn.Module)


@dataclass
class Checkpoint:
    network: Network
    front_end: FrontEndConfig = field(default_factory=FrontEndConfig)
    calibrations: list[Calibration] = field(default_factory=lambda: [Calibration()])  # one for each row of the head
    card: dict[str, Any] = field(default_factory=dict)
    # Digests of the audio that the weights, and the calibration, have met.
    trained_on: list[str] = field(default_factory=list)
    calibrated_on: list[str] = field(default_factory=list)
    extractor: Extractor = field(default_factory=LogMel)
    probe: Probe | None = None
    familiarity: Familiarity | None = None
    id: str = "unsaved"
    format: int = FORMAT  # of the file that it was read from

    @property
    def scales(self) -> list[Scale]:
        return [calibration.scale for calibration in self.calibrations]

    @property
    def targets(self) -> list[str]:
        return [scale.name for scale in self.scales]

    @property
    def calibration(self) -> Calibration:
        """That of PHQ-8, or else of the first target."""
        return self.calibrations[self.targets.index(lead_of(self.targets))]

    @property
    def feature_shape(self) -> tuple[int, int]:
        """Of one segment."""
        return self.extractor.rows_a_second * self.front_end.segment_seconds, self.extractor.width

    def save(self, path: Path) -> None:
        from safetensors.torch import save

        tensors = _halved(self.network) | _prefixed("extractor", _halved(self.extractor))
        if self.probe:
            tensors |= _prefixed("probe", self.probe._asdict())
        if self.familiarity:
            tensors |= _prefixed("familiarity", vars(self.familiarity))
        behaviour = {
            "model": asdict(self.network.config),
            "whisper": asdict(self.extractor.shape) if isinstance(self.extractor, Whisper) else None,
            "front_end": asdict(self.front_end),
            "calibrations": [asdict(calibration) for calibration in self.calibrations],
        }
        self.id = hashlib.sha256(f"{_checksum(tensors)} {behaviour}".encode()).hexdigest()[:12]
        self.format = FORMAT
        history = {"card": self.card, "trained_on": self.trained_on, "calibrated_on": self.calibrated_on}
        text = json.dumps({"format": FORMAT, "id": self.id, **behaviour, **history})
        with replacing(path) as temporary:
            temporary.write_bytes(save(tensors, {"madle": text, "checksum": _whole_checksum(tensors, text)}))

    @classmethod
    def load(cls, path: str | Path | None = None) -> "Checkpoint":
        """By default, the bundled demonstration model."""
        from safetensors import SafetensorError

        path = Path(path or BUNDLED)
        if not path.is_file():
            raise MadleError(f"there is no model file {path}; check the path, or make one with madle train")
        try:
            fields, tensors = _checked_content(path)
            if fields["format"] < 3:
                _name_the_only_target(fields, tensors)
            return _assembled(fields, tensors)
        except (SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise MadleError(f"{path} is not a whole madle checkpoint; give a file that madle train wrote") from error


def _checked_content(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    from safetensors import safe_open

    with safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    fields = json.loads(metadata["madle"])
    if fields["format"] > FORMAT:
        raise MadleError(f"{path} has format {fields['format']}, and this madle reads up to {FORMAT}; upgrade it")
    if fields["format"] == 1:  # it checks its weights alone
        is_whole = fields["checksum"] == _checksum(tensors)
    else:
        is_whole = metadata["checksum"] == _whole_checksum(tensors, metadata["madle"])
    if not is_whole:
        raise MadleError(f"{path} is damaged; copy the file again")
    # Copies, so that nothing keeps the file mapped.
    return fields, {
        name: value.float() if value.dtype == torch.half else value.clone() for name, value in tensors.items()
    }


def _name_the_only_target(fields: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Formats 1 and 2 know only PHQ-8. Format 1 also has no pretrained extractor, probe or familiarity."""
    fields["calibrations"] = [{**fields["calibration"], "scale": asdict(PHQ8), "visits": None}]
    if "baselines" in fields["card"]:
        fields["card"]["baselines"] = {PHQ8.name: fields["card"]["baselines"]}
    for name in {"label_centre", "label_scale", "probe.weights", "probe.intercept"} & set(tensors):
        tensors[name] = tensors[name][None]


def _assembled(fields: dict[str, Any], tensors: dict[str, Tensor]) -> Checkpoint:
    frozen, probe, familiarity = (_take(tensors, prefix) for prefix in ("extractor", "probe", "familiarity"))
    config = ModelConfig(**fields["model"])
    with torch.device("meta"):  # random weights would take longer to draw than these to read
        extractor: Extractor = LogMel()
        if config.is_pretrained:
            extractor = Whisper(config.encoder, WhisperShape(**fields["whisper"]), config.encoder_bits)
        network = Network(config, extractor.width, len(fields["calibrations"]))
    return Checkpoint(
        network=_with_weights(network, tensors),
        front_end=FrontEndConfig(**fields["front_end"]),
        calibrations=[Calibration.from_json(own) for own in fields["calibrations"]],
        extractor=_with_weights(extractor, frozen),
        probe=Probe(probe["weights"].numpy(), probe["intercept"].numpy()) if probe else None,
        familiarity=Familiarity(**{name: value.numpy() for name, value in familiarity.items()})
        if familiarity
        else None,
        **{name: fields[name] for name in ("card", "trained_on", "calibrated_on", "id", "format")},
    )


def _halved(module: nn.Module) -> dict[str, Tensor]:
    """Parameters in half precision. Buffers keep theirs."""
    parameters = dict(module.named_parameters())
    state = module.state_dict()
    return {name: (value.half() if name in parameters else value).cpu().contiguous() for name, value in state.items()}


def _with_weights(module: Module, weights: dict[str, Tensor]) -> Module:
    module.load_state_dict(weights, assign=True)
    return module.eval().requires_grad_(False)


def _prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": torch.as_tensor(value).contiguous() for name, value in values.items()}


def _take(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Remove the tensors that `_prefixed` named."""
    names = [name for name in tensors if name.startswith(f"{prefix}.")]
    return {name.removeprefix(f"{prefix}."): tensors.pop(name) for name in names}


def _checksum(tensors: dict[str, Tensor]) -> int:
    value = 0
    for name in sorted(tensors):
        value = zlib.crc32(tensors[name].numpy().data, value)
    return value


def _whole_checksum(tensors: dict[str, Tensor], text: str) -> str:
    """Of the tensors' values, names, types and shapes, and of the JSON."""
    layout = [f"{name} {tensors[name].numpy().dtype} {list(tensors[name].shape)}" for name in sorted(tensors)]
    return str(zlib.crc32("\n".join([*layout, text]).encode(), _checksum(tensors)))
