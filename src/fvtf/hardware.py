"""Which device to compute on, and in which precision."""

import torch

from fvtf.errors import ConfigError


def choose_device(name: str) -> torch.device:
    """Resolve "auto", "cpu" or "cuda"."""
    if name not in ("auto", "cpu", "cuda"):
        raise ConfigError(f"There is no device {name!r}. The devices are: auto, cpu, cuda.")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise ConfigError("PyTorch finds no CUDA device. Use --device cpu, or check the driver and the PyTorch build.")
    return torch.device("cpu")


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies in it. Emulated, it is several times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # Every processor with AMX has AVX512-BF16 too. ATEN_CPU_CAPABILITY=avx2 turns both off.
        native = torch.cpu._is_avx512_bf16_supported() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.bfloat16 if native else torch.float32
