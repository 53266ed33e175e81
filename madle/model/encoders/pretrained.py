"""Fetch a Whisper model from the Hugging Face hub or a folder, in the form that `transformers` publishes."""

import json
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

import torch
from torch import Tensor

from madle.errors import MadleError
from madle.model.config import ModelConfig
from madle.model.encoders.base import Extractor
from madle.model.encoders.netvlad import LogMel
from madle.model.encoders.whisper import POSITIONS, Whisper, WhisperShape
from madle.support.files import check_inputs

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"


def extractor_for(config: ModelConfig) -> Extractor:
    return fetch_whisper(config.encoder, config.encoder_bits) if config.is_pretrained else LogMel()


def fetch_whisper(name: str, bits: int = 32) -> Whisper:
    """`name` is a hub id or a folder. Of a folder, the model keeps only the last part of the path."""
    from safetensors import SafetensorError

    is_folder = Path(name).is_dir()
    try:
        config = json.loads(_file(name, "config.json").read_text(encoding="utf-8"))
        if config.get("model_type") != "whisper":
            raise MadleError(f"the encoder {name} is a {config.get('model_type')} model; name a Whisper model")
        shape = WhisperShape(**{field.name: config[field.name] for field in fields(WhisperShape)})
        with torch.device("meta"):
            whisper = Whisper(Path(name).resolve().name if is_folder else name, shape, bits)
        published = _encoder_weights(name)
        published["positions"] = published["embed_positions.weight"][:POSITIONS]
        # Rounded as a checkpoint stores them, so that training hears what serving will.
        whisper.load_state_dict({key: published[key].half().float() for key in whisper.state_dict()}, assign=True)
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        raise MadleError(f"the encoder {name} needs a Whisper model's whole config.json and {WEIGHTS}") from error
    return whisper.eval().requires_grad_(False)


def _encoder_weights(name: str) -> dict[str, Tensor]:
    from safetensors import safe_open

    try:
        files = [_file(name, WEIGHTS)]
    except FileNotFoundError:  # a large model may come in shards
        shards = json.loads(_file(name, INDEX).read_text(encoding="utf-8"))["weight_map"]
        files = [_file(name, shard) for shard in {shard for key, shard in shards.items() if "encoder." in key}]
    weights = {}
    for path in files:
        with safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118
                part, _, own = key.removeprefix("model.").partition(".")
                if part == "encoder":
                    weights[own] = file.get_tensor(key)
    return weights


def _file(name: str, file: str) -> Path:
    if Path(name).is_dir():
        check_inputs([path := (Path(name) / file).resolve(strict=True)])
        return path
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

    try:
        with suppress(errors.LocalEntryNotFoundError):
            return Path(hf_hub_download(name, file, local_files_only=True))
        get_hf_file_metadata(hf_hub_url(name, file))  # with no network this fails at once, where a download retries
        return Path(hf_hub_download(name, file))
    except errors.RemoteEntryNotFoundError:
        raise FileNotFoundError(file) from None
    except (errors.HFValidationError, errors.HfHubHTTPError):
        raise MadleError(
            f"the encoder {name} is no folder, and huggingface.co gives no such model; check it, or use --recipe mel"
        ) from None
    except Exception as error:  # of whichever HTTP library this release of huggingface_hub uses
        raise MadleError(
            f"cannot download the encoder {name} from huggingface.co ({type(error).__name__}); connect to the network, "
            "give a folder with --set encoder=FOLDER, or use --recipe mel, which needs no download"
        ) from None
