"""Picture networks from timm and Transformers, behind one interface."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from PIL.Image import Resampling
from torch import Tensor, nn

from fvtf.encoders.frozen import QUICK_GELU, fast_precision, freeze, from_transformers
from fvtf.encoders.names import Spec
from fvtf.encoders.weights import OPEN_CLIP, Files, loading
from fvtf.hardware import choose_device
from fvtf.io.pictures import Square

Parts = tuple[nn.Module, Square, Sequence[float], Sequence[float]]  # and the mean and deviation of each colour


class PictureNetwork:
    def __init__(self, files: Files, device: torch.device) -> None:
        model, square, mean, std = _from_timm(files) if files.is_timm else _from_transformers(files)
        self.square, self._device = square, device
        # A small picture leaves too few positions to average bfloat16's rounding away.
        self._dtype = freeze(model, device, fast_precision(files.spec, device) if square.size > 96 else torch.float32)
        self._model = model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._mean, self._std = (255 * torch.tensor(values, device=device).view(-1, 1, 1) for values in (mean, std))
        # On a CPU a convolutional or 8-bit network is fastest while its activations stay in the processor's cache.
        convolutional = sum(isinstance(layer, nn.Conv2d) for layer in model.modules()) > 1
        pixels = 224**2 * (64 if device.type == "cuda" else 4 if convolutional else 8 if files.spec.int8 else 16)
        self._batch = max(1, pixels // square.size**2)

    @torch.inference_mode()
    def __call__(self, squares: Sequence[np.ndarray]) -> np.ndarray:
        """Pictures of [size, size, 3] bytes to [B, W] float32."""
        pixels = torch.from_numpy(np.stack(squares)).to(self._device).permute(0, 3, 1, 2)
        parts = [self._model(((part - self._mean) / self._std).to(self._dtype)) for part in pixels.split(self._batch)]
        return torch.cat(parts).float().cpu().numpy()


class Pooled(nn.Module):
    """A Transformers vision model's pooled output, or its class token where no pooling layer was trained."""

    def __init__(self, model: nn.Module, trained: bool, resized: bool) -> None:
        super().__init__()
        self.model, self.trained = model, trained
        self.options = {"interpolate_pos_encoding": True} if resized else {}

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(pixel_values=pixels, **self.options)
        pooled = output.get("pooler_output") if self.trained else None
        return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)


class ClassTokenBlock(nn.Module):
    """The last block of timm's vision transformer, which finishes only the token that is read."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: Tensor) -> Tensor:
        first = tokens[:, :1] + self.block.attn(self.block.norm1(tokens))[:, :1]
        return first + self.block.mlp(self.block.norm2(first))


@torch.no_grad()
def _shorten_clip(model: Any) -> None:
    """The same vectors for a tenth less work. Its activation, x σ(cx), is a scaled SiLU, which takes one pass."""
    for block in model.blocks:
        block.mlp.fc1.weight *= QUICK_GELU
        block.mlp.fc1.bias *= QUICK_GELU
        block.mlp.act = nn.SiLU(inplace=True)
        block.mlp.fc2.weight /= QUICK_GELU
    model.blocks[-1] = ClassTokenBlock(model.blocks[-1])


@cache
def load_picture_network(spec: Spec, device: str) -> PictureNetwork:
    chosen = choose_device(device)
    with loading(spec) as files:
        network = PictureNetwork(files, chosen)
        network([np.zeros((network.square.size, network.square.size, 3), np.uint8)])  # a wrong kind of model fails here
        return network


def _from_timm(files: Files) -> Parts:
    import timm

    model: Any
    if files.spec.open_clip:  # its head is the projection into the space shared with text, and stays
        weights = {"file": str(files.folder / OPEN_CLIP)}
        size = files.spec.size
        model = timm.create_model(files.spec.open_clip, pretrained=True, pretrained_cfg_overlay=weights, img_size=size)
        _shorten_clip(model)
    else:
        model = timm.create_model(f"local-dir:{files.folder}", pretrained=True, num_classes=0)
    config = model.pretrained_cfg
    square = Square(files.spec.size or config["input_size"][-1], Resampling[config["interpolation"].upper()])
    return model, square, config["mean"], config["std"]


def _from_transformers(files: Files) -> Parts:
    # Transformers 5 saves a processor's parts in one file.
    config = files.read("preprocessor_config.json") or files.read("processor_config.json")["image_processor"]
    size = config.get("crop_size") or config["size"]
    if isinstance(size, dict):
        size = size.get("height") or size["shortest_edge"]
    model, trained = from_transformers(files)
    tower = Pooled(getattr(model, "vision_model", model), trained, resized=files.spec.size is not None)
    square = Square(files.spec.size or size, config.get("resample", Resampling.BICUBIC))
    return tower, square, config["image_mean"], config["image_std"]
