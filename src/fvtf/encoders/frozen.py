"""What the picture and text networks share: loading from Transformers, and running fast with frozen weights."""

from typing import Any

import torch
from torch import Tensor, nn

from fvtf import process
from fvtf.encoders.names import Spec
from fvtf.encoders.weights import Files
from fvtf.hardware import fast_dtype

TINY = 1e-12
QUICK_GELU = 1.702  # c in CLIP's activation, x σ(cx)


def from_transformers(files: Files) -> tuple[Any, bool]:
    """The model, and whether its pooling layer came with weights. Code in a repository is never run."""
    from transformers import AutoModel
    from transformers.utils import logging

    options: dict[str, Any] = {"trust_remote_code": False, "dtype": torch.float32, "output_loading_info": True}
    if process.is_ours:  # its report lists every weight that an encoder has no use for
        logging.set_verbosity_error()
        logging.disable_progress_bar()
    model, report = AutoModel.from_pretrained(files.folder, local_files_only=True, **options)
    if absent := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"its weights lack {absent[0]}")
    return model, not report["missing_keys"]


class PackedLinear(nn.Module):
    """A linear layer whose weight is laid out for oneDNN once, instead of on every call.

    The operators are private. With `nn.Linear`, CLIP takes 14% more processor time and the text encoder 9% more.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias  # some models read these directly
        self.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight, 512)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, "none", [], "")


class Int8Linear(nn.Module):
    """A linear layer that multiplies whole numbers, which takes half the time of float32 on AVX2.

    Each token is rounded to 8 bits within its own range, so nothing depends on the rest of its batch. The weights have
    7 bits, as AVX2 adds two products in 16. PyTorch's public quantised layers are deprecated.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.steps = layer.weight.abs().amax(1).clamp(min=TINY) / 63
        whole = (layer.weight / self.steps[:, None]).round_()
        self.packed = torch.ops.onednn.qlinear_prepack(whole.to(torch.int8), None)
        self.sums, self.zeros = whole.sum(1) * self.steps, torch.zeros(len(whole), dtype=torch.int64)
        self.bias = torch.zeros(len(whole)) if layer.bias is None else layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        low = inputs.amin(-1, keepdim=True)
        step = (inputs.amax(-1, keepdim=True) - low).clamp(min=TINY) / 255
        whole = (inputs - (low - step / 2)).div_(step).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, 0, self.packed, self.steps, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return products.mul_(step).addcmul_(low, self.sums).add_(self.bias)


def freeze(model: nn.Module, device: torch.device, precision: torch.dtype) -> torch.dtype:
    """Ready a model for inference, in place. Gives the type of its inputs."""
    dtype, linear = (torch.float32, Int8Linear) if precision == torch.int8 else (precision, PackedLinear)
    model.eval().requires_grad_(False).to(device, dtype)
    if _has_onednn(device):
        for parent in list(model.modules()):
            for name, child in list(parent.named_children()):
                if type(child) is nn.Linear:
                    setattr(parent, name, linear(child))
    return dtype


def fast_precision(spec: Spec, device: torch.device) -> torch.dtype:
    return torch.int8 if spec.int8 and _has_onednn(device) else fast_dtype(device)


def _has_onednn(device: torch.device) -> bool:
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and "AVX" in torch.backends.cpu.get_cpu_capability()
    )
