"""Sentence encoders from Transformers, pooled and limited as their own sentence-transformers files say."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fvtf.encoders.frozen import fast_precision, freeze, from_transformers
from fvtf.encoders.names import Spec
from fvtf.encoders.weights import Files, loading
from fvtf.hardware import choose_device

MAX_TOKENS = 512
CHARACTERS_PER_TOKEN = 64  # a generous bound, so that a huge cell is not tokenised to its end

# states: [B, T, W]; mask: [B, T, 1], False on padding
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mean": lambda states, mask: (states * mask).sum(1) / mask.sum(1),
    "cls": lambda states, mask: states[:, 0],
    "max": lambda states, mask: states.masked_fill(~mask, -torch.inf).amax(1),
    "lasttoken": lambda states, mask: states[torch.arange(len(states)), mask.sum((1, 2)) - 1],
}


class TextNetwork:
    def __init__(self, files: Files, device: torch.device) -> None:
        config, own, folders = files.read("config.json"), files.read("sentence_bert_config.json"), files.modules()
        self._pool = POOLINGS[_pooling(files, folders["Pooling"]) if "Pooling" in folders else "mean"]
        self._normalise, self._lower = "Normalize" in folders, own.get("do_lower_case", False)
        stated = own.get("max_seq_length") or files.read("tokenizer_config.json").get("model_max_length")
        limits = files.spec.size, stated, config.get("max_position_embeddings"), MAX_TOKENS
        self.limit = int(min(filter(None, limits)))
        self._tokenizer = Tokenizer.from_file(str(files.folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self.limit)
        self._model, _ = from_transformers(files)
        precision = fast_precision(files.spec, device)
        freeze(self._model, device, precision)
        self._pads = precision != torch.int8  # padding moves a sum's last digits, and rounding to 8 bits magnifies that
        self._device = device
        self._budget = 16384 if device.type == "cuda" else 1024  # tokens in a batch

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> tuple[np.ndarray, list[bool]]:
        """[B, W] float32, and which texts were cut."""
        most = self.limit * CHARACTERS_PER_TOKEN
        encodings = self._tokenizer.encode_batch(
            [text[:most].lower() if self._lower else text[:most] for text in texts]
        )
        tokens = [torch.tensor(encoding.ids or [0]) for encoding in encodings]
        lengths = np.array([len(row) for row in tokens])
        order = np.argsort(-lengths, kind="stable")  # like lengths together: little padding
        parts, start = [], 0
        while start < len(order):
            longest = lengths[order[start]]
            rows = order[start : start + max(1, self._budget // longest)]
            rows = rows if self._pads else rows[lengths[rows] == longest]
            parts.append(self._encode([tokens[row] for row in rows]))
            start += len(rows)
        cut = [bool(encoding.overflowing) or len(text) > most for encoding, text in zip(encodings, texts, strict=True)]
        return torch.cat(parts).cpu().numpy()[np.argsort(order)], cut

    def _encode(self, tokens: list[Tensor]) -> Tensor:
        ids = pad_sequence(tokens, batch_first=True, padding_value=-1).to(self._device)
        mask = ids >= 0
        states = self._model(input_ids=ids.clamp(min=0), attention_mask=mask.long()).last_hidden_state
        pooled = self._pool(states.float(), mask.unsqueeze(-1))
        return torch.nn.functional.normalize(pooled) if self._normalise else pooled


def _pooling(files: Files, folder: str) -> str:
    config = files.read(f"{folder}/config.json")
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if on is True and "pooling_mode_" in key]
    mode = config.get("pooling_mode") or "+".join(flag.removesuffix("_tokens").removesuffix("_token") for flag in flags)
    if str(mode) not in POOLINGS:
        raise ValueError(f"its pooling is {mode}, and only {', '.join(POOLINGS)} are supported")
    return mode


@cache
def load_text_network(spec: Spec, device: str) -> TextNetwork:
    chosen = choose_device(device)
    with loading(spec) as files:
        network = TextNetwork(files, chosen)
        network(["a"])  # a wrong kind of model fails here
        return network
