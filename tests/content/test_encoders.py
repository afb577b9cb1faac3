import io
import json
import shutil

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from transformers import AutoModel, AutoTokenizer, SiglipVisionModel, ViTConfig, ViTForImageClassification

from fvtf import hardware
from fvtf.data.content import Modality
from fvtf.encoders import DEFAULT_TEXT_ENCODER, PICTURE_ENCODERS, check_encoder, encode_pictures, encode_texts
from fvtf.encoders.content import encoded_words, same_vectors
from fvtf.encoders.frozen import Int8Linear
from fvtf.encoders.names import MINILM
from fvtf.encoders.weights import Files
from fvtf.errors import ConfigError
from fvtf.hardware import choose_device
from fvtf.shop import COLOURS, SHAPES

TEXTS = ["A red running shoe", "一双红色的跑鞋", "حذاء رياضي أحمر", "The bank raised interest rates " * 60, "☕ 🙂"]


def cosines(a, b):
    return torch.cosine_similarity(torch.as_tensor(a), torch.as_tensor(b), dim=-1).detach().numpy()


def pixels(files, size, mean, std, resample=Image.Resampling.BICUBIC):
    squares = np.stack([Image.open(io.BytesIO(file)).resize((size, size), resample) for file in files])
    return torch.tensor((squares / 255 - mean) / std).float().permute(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("name", "size", "width"),
    [("efficientnet-b0-64", 64, 1280), ("efficientnet-b0", 224, 1280), ("clip", 224, 512), ("clip-192", 192, 512)],
)
def test_pictures_match_plain_timm(name, size, width, products):
    spec = PICTURE_ENCODERS[name]
    vectors = encode_pictures(products, name).vectors
    options = {"pretrained_cfg_overlay": {"hf_hub_filename": "open_clip_model.safetensors"}} if spec.open_clip else {}
    options |= {"img_size": size} if spec.open_clip else {}
    model = timm.create_model(spec.open_clip or f"hf-hub:{spec.source}", pretrained=True, **options).eval()
    if not spec.open_clip:
        model.reset_classifier(0)
    with torch.no_grad():
        expected = model(pixels(products, size, model.pretrained_cfg["mean"], model.pretrained_cfg["std"]))
    assert (vectors.shape, vectors.dtype) == ((6, width), np.float32)
    assert cosines(vectors, expected).min() > (0.98 if spec.int8 else 0.99)


def test_siglip_matches_its_vision_tower(products):
    name = "google/siglip2-base-patch16-224"
    vectors = encode_pictures(products[:1], name).vectors
    with torch.no_grad():
        expected = SiglipVisionModel.from_pretrained(name)(pixels(products[:1], 224, 0.5, 0.5, 2)).pooler_output
    assert cosines(vectors, expected).min() > 0.99
    assert np.array_equal(encode_pictures(products[:1], "siglip2").vectors, vectors)


@pytest.mark.parametrize("name", ["clip-192", "siglip2-112"])
def test_words_find_their_picture(name, products):
    modality = Modality(name="image", kind="image", encoder=name)
    looks = list(zip(SHAPES, COLOURS, strict=True))[:3]
    words = np.stack([encoded_words(f"A {colour} {shape}", modality, "cpu") for shape, colour in looks])
    assert cosines(words[:, None], encode_pictures(products[:3], name).vectors[None]).argmax(1).tolist() == [0, 1, 2]
    assert np.isclose(np.linalg.norm(encoded_words("long \ud83d " * 200, modality, "cpu")), 1)


def test_words_are_text_to_a_text_encoder_and_nothing_to_a_plain_picture_encoder():
    title = Modality(name="title", kind="text", encoder=DEFAULT_TEXT_ENCODER)
    expected = encode_texts(TEXTS[:1], DEFAULT_TEXT_ENCODER).vectors
    assert cosines(encoded_words(TEXTS[0], title, "cpu"), expected).min() > 0.999
    assert encoded_words("shoe", Modality(name="image", kind="image", encoder="efficientnet-b0"), "cpu") is None


def test_a_timm_name_and_a_folder_give_the_same_vectors(products, tmp_path):
    spec = PICTURE_ENCODERS["efficientnet-b0"]
    for name in ("config.json", "model.safetensors"):
        shutil.copy(Files(spec).folder / name, tmp_path)
    by_name = encode_pictures(products, "efficientnet_b0.ra_in1k").vectors
    assert np.array_equal(encode_pictures(products, str(tmp_path)).vectors, by_name)


def test_a_folder_is_used_with_its_current_weights_and_never_an_untrained_pooler(products, tmp_path):
    config = ViTConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16, image_size=32)
    prepare = {"size": 32, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    folder = tmp_path / "vit"
    for seed in (0, 1):
        torch.manual_seed(seed)
        model = ViTForImageClassification(config).eval()
        model.save_pretrained(folder)
        (folder / "preprocessor_config.json").write_text(json.dumps(prepare))
        expected = model.vit(pixels(products, 32, 0.5, 0.5)).last_hidden_state[:, 0]
        assert cosines(encode_pictures(products, str(folder)).vectors, expected).min() > 0.999


@pytest.mark.parametrize(("pictures", "text"), [("clip", "minilm"), ("clip-192", "minilm-64")])
def test_a_vector_does_not_depend_on_its_batch(pictures, text, products, tmp_path, monkeypatch):
    together = encode_pictures(products, pictures).vectors[1:2], encode_texts(TEXTS, text).vectors[1:2]
    monkeypatch.setenv("FVTF_CACHE", str(tmp_path / "other"))
    alone = encode_pictures(products[1:2], pictures).vectors, encode_texts(TEXTS[1:2], text).vectors
    assert min(cosines(a, b)[0] for a, b in zip(together, alone, strict=True)) > 0.999


@pytest.mark.skipif("AVX" not in torch.backends.cpu.get_cpu_capability(), reason="needs oneDNN's 8-bit products")
def test_8_bit_products_do_not_saturate_and_keep_each_token_s_own_scale():
    layer = torch.nn.Linear(64, 8).requires_grad_(False)
    layer.weight[:2] = torch.tensor([[1.0], [-1.0]])
    tokens = torch.cat(
        [torch.ones(1, 64).tril(62), torch.zeros(1, 64), torch.randn(3, 64) * torch.logspace(-1, 3, 3)[:, None]]
    )
    error = (Int8Linear(layer)(tokens) - layer(tokens)).norm(dim=1)
    assert (error <= 0.03 * tokens.norm(dim=1)).all()


def test_the_same_weights_at_another_size_give_other_vectors():
    def modality(encoder, kind="image"):
        return Modality(name="cell", kind=kind, encoder=encoder, fingerprint="the same")

    assert not same_vectors(modality("clip"), modality("clip-192"))
    assert not same_vectors(modality(MINILM.source, "text"), modality("minilm-64", "text"))
    assert same_vectors(modality(MINILM.source, "text"), modality("minilm", "text"))
    assert same_vectors(modality("/here/vit"), modality("/there/vit"))


@pytest.mark.parametrize(("name", "limit", "cosine"), [(MINILM.source, 128, 0.999), ("minilm-64", 64, 0.995)])
def test_text_matches_plain_transformers_and_keeps_its_meaning(name, limit, cosine):
    vectors, present, problems = encode_texts([*TEXTS, None, " \n", TEXTS[0], "\ud83d"], name)
    tokens = AutoTokenizer.from_pretrained(MINILM.source)(
        TEXTS, padding=True, truncation=True, max_length=limit, return_tensors="pt"
    )
    with torch.no_grad():
        states = AutoModel.from_pretrained(MINILM.source)(**tokens).last_hidden_state
    assert cosines(vectors[:5], (states * tokens["attention_mask"][..., None]).sum(1)).min() > cosine
    assert present.tolist() == [*[True] * 5, False, False, True, True]
    assert problems == {3: f"cut at {limit} tokens"}
    assert np.array_equal(vectors[0], vectors[7])
    likeness = cosines(vectors[:1], vectors[1:4])
    assert likeness[:2].min() > 0.7 and likeness[2] < 0.3


@pytest.fixture
def sentence_model(tmp_path):
    """A tiny BERT in the layout of sentence-transformers, with a limit of four tokens."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import BertConfig, BertModel

    folder = tmp_path / "bert"
    torch.manual_seed(0)
    model = BertModel(BertConfig(vocab_size=4, hidden_size=32, num_hidden_layers=1, num_attention_heads=2)).eval()
    model.save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "b": 2, "c": 3}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    modules = [{"type": "models.Pooling", "path": "pool"}, {"type": "models.Normalize", "path": "unit"}]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 4}')
    (folder / "pool").mkdir()
    return folder, model


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states: states[0]),
        ({"pooling_mode_max_tokens": True}, lambda states: states.amax(0)),
        ({"pooling_mode_lasttoken": True}, lambda states: states[-1]),
        ({"pooling_mode": "mean"}, lambda states: states.mean(0)),
    ],
)
def test_a_model_s_own_pooling_and_limit_are_honoured(config, pool, sentence_model):
    folder, model = sentence_model
    (folder / "pool/config.json").write_text(json.dumps(config))
    vectors, _, problems = encode_texts(["b a", "a b c c a", "a b c c"], str(folder))
    expected = [pool(model(torch.tensor([ids])).last_hidden_state[0]) for ids in ([2, 1], [1, 2, 3, 3], [1, 2, 3, 3])]
    assert cosines(vectors, torch.stack(expected)).min() > 0.999
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert problems == {1: "cut at 4 tokens"}


def test_a_model_that_brings_its_own_code_is_refused(sentence_model):
    folder, _ = sentence_model
    (folder / "pool/config.json").write_text('{"pooling_mode": "mean"}')
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(ConfigError, match="custom code"):
        encode_texts(["a"], str(folder))
    assert not (folder / "ran").exists()


def test_nothing_to_encode_gives_no_width():
    assert encode_pictures([None, None], "clip").vectors.shape == (2, 0)
    assert encode_texts([], DEFAULT_TEXT_ENCODER).vectors.shape == (0, 0)


def test_names_are_checked(tmp_path, monkeypatch, products):
    with pytest.raises(ConfigError, match=r"no image encoder 'clipp'.*clip, clip-192, efficientnet-b0"):
        check_encoder("clipp", "image")
    with pytest.raises(ConfigError, match="--text-encoder"):
        check_encoder("clip", "text")
    with pytest.raises(ConfigError, match=r"config\.json"):
        check_encoder(str(tmp_path), "image")
    shutil.copy(Files(MINILM).folder / "config.json", tmp_path)
    monkeypatch.chdir(tmp_path)
    assert check_encoder(".", "image") == str(tmp_path.resolve())
    with pytest.raises(ConfigError, match=r"Cannot load the image encoder .* no preprocessor_config\.json"):
        encode_pictures(products, ".")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_asking_for_an_absent_gpu_names_the_fix():
    assert choose_device("auto").type == "cpu"
    with pytest.raises(ConfigError, match="--device cpu"):
        choose_device("cuda")


def test_a_gpu_that_pytorch_has_no_kernels_for_is_passed_over(monkeypatch, capsys):
    def ones(*_, device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nmore")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(hardware, "_gpu_problem", hardware._gpu_problem.__wrapped__)
    assert choose_device("auto").type == "cpu"
    assert "no kernel image" in capsys.readouterr().err
    with pytest.raises(ConfigError, match=r"no kernel image.*--device cpu"):
        choose_device("cuda")
