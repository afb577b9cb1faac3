"""The text towers that were trained with a picture encoder, so that words can be compared with pictures."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
from safetensors import safe_open
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from fvtf.encoders.frozen import QUICK_GELU, from_transformers
from fvtf.encoders.names import Spec
from fvtf.encoders.weights import OPEN_CLIP, loading

HEAD_WIDTH = 64  # of CLIP's attention


class TextTower:
    """It runs on the CPU, for a few words at a time."""

    def __init__(self, tokenizer: Tokenizer, limit: int, forward: Callable[[Tensor], Tensor]) -> None:
        self._tokenizer, self._forward = tokenizer, forward
        tokenizer.enable_truncation(limit)

    @torch.inference_mode()
    def __call__(self, words: str) -> np.ndarray:
        """[W] float32."""
        return self._forward(torch.tensor([self._tokenizer.encode(words.lower()).ids]))[0].numpy()


@cache
def load_text_tower(spec: Spec) -> TextTower | None:
    """None for an encoder that has none."""
    with loading(spec) as files:
        if not files.has_text_tower:
            return None
        tokenizer = Tokenizer.from_file(str(files.folder / files.need("tokenizer.json")))
        if spec.open_clip:
            with safe_open(files.folder / OPEN_CLIP, "pt") as file:
                weights = {name: file.get_tensor(name).float() for name in file.keys() if "visual." not in name}  # noqa: SIM118
            return TextTower(tokenizer, len(weights["positional_embedding"]), partial(_clip, weights))
        model = from_transformers(files)[0].text_model
        limit = model.config.max_position_embeddings
        tokenizer.enable_padding(
            length=limit, pad_id=(tokenizer.padding or {}).get("pad_id", model.config.pad_token_id)
        )
        return TextTower(tokenizer, limit, lambda ids: model(input_ids=ids).pooler_output)  # SigLIP reads the last slot


def _clip(weights: dict[str, Tensor], ids: Tensor) -> Tensor:
    """A causal transformer, read at the last token. timm has only CLIP's picture half. [1, T] to [1, W]."""

    def linear(name: str, x: Tensor) -> Tensor:
        return functional.linear(x, weights[name + "weight"], weights[name + "bias"])

    def norm(name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], weights[name + "weight"], weights[name + "bias"])

    x = weights["token_embedding.weight"][ids] + weights["positional_embedding"][: ids.shape[1]]
    for number in range(sum(name.endswith("ln_1.weight") for name in weights)):
        block = f"transformer.resblocks.{number}."
        projected = linear(block + "attn.in_proj_", norm(block + "ln_1.", x))
        query, key, value = projected.unflatten(2, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)  # [1, heads, T, 64]
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + linear(block + "attn.out_proj.", attended.transpose(1, 2).flatten(2))
        hidden = linear(block + "mlp.c_fc.", norm(block + "ln_2.", x))
        x = x + linear(block + "mlp.c_proj.", hidden * torch.sigmoid(QUICK_GELU * hidden))
    return norm("ln_final.", x[:, -1]) @ weights["text_projection"]
