import os
import subprocess
import sys

import numpy as np
import pytest

from fvtf.encoders import DEFAULT_TEXT_ENCODER, encode, encode_pictures, encode_texts, thumbnails
from fvtf.encoders.cache import FILE, shelves
from fvtf.encoders.vision import PictureNetwork
from fvtf.errors import FolderError

SMALL = "efficientnet-b0-64"


def python(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment)


def test_the_cache_goes_by_content_and_encoder(products, tmp_path):
    expected = encode_pictures(products[:2], SMALL).vectors
    path = tmp_path / "item.png"
    for content, vector in zip(products, expected, strict=False):
        path.write_bytes(content)
        assert np.array_equal(encode_pictures([str(path)], SMALL).vectors[0], vector)
    assert not np.allclose(encode_pictures(products[:2], "efficientnet-b0").vectors, expected, atol=0.1)


def test_a_cached_call_imports_nothing_heavy(products, tmp_path):
    (tmp_path / "a.png").write_bytes(products[0])
    encode_pictures([str(tmp_path / "a.png"), b"broken"], SMALL)
    encode_texts(["a mug"], DEFAULT_TEXT_ENCODER)
    script = f"""
import sys
from fvtf.encoders import *
sources = [sys.argv[1], b"broken"]
assert encode_pictures(sources, {SMALL!r}).present[0] and thumbnails(sources)[0]
assert encode_texts(["a mug"], DEFAULT_TEXT_ENCODER).present[0]
print({{"torch", "timm", "transformers", "PIL", "httpx", "huggingface_hub"}} & set(sys.modules))
"""
    assert python(script, tmp_path / "a.png").communicate()[0] == "set()\n"


def test_downloaded_encoders_load_without_the_network_and_others_name_the_fix(products, site, tmp_path):
    (tmp_path / "a.png").write_bytes(products[0])
    encode_pictures(products[1:2], SMALL)
    encode_texts(["a cap"], DEFAULT_TEXT_ENCODER)
    script = f"""
import sys
from fvtf.encoders import *
print(encode_pictures([sys.argv[1]], {SMALL!r}).vectors.shape, encode_texts(["a"], DEFAULT_TEXT_ENCODER).vectors.shape)
try:
    encode_texts(["a"], "nobody/nothing")
except Exception as error:
    print(repr(error))
"""
    shapes, error = python(script, tmp_path / "a.png", HF_ENDPOINT=site.url).communicate()[0].splitlines()
    assert shapes == "(1, 1280) (1, 384)"
    assert error.startswith("ConfigError") and "nobody/nothing" in error and "Check the name and the network" in error
    assert not [path for path in site.hits if "timm" in path or "MiniLM" in path]


def test_an_interrupted_run_resumes_and_repeats_are_encoded_once(products, monkeypatch):
    encode_pictures([b"loads the network"], SMALL)
    batches, real = [], PictureNetwork.__call__

    def interrupted_once(network, squares):
        batches.append(len(squares))
        if len(batches) == 2:
            raise KeyboardInterrupt
        return real(network, squares)

    monkeypatch.setattr(encode, "PICTURE_CHUNK", 4)
    monkeypatch.setattr(PictureNetwork, "__call__", interrupted_once)
    sources = [products[0], *products, *products]
    with pytest.raises(KeyboardInterrupt):
        encode_pictures(sources, SMALL)
    vectors = encode_pictures(sources, SMALL).vectors
    assert batches == [4, 2, 2]
    assert np.array_equal(vectors[1:7], vectors[7:]) and len(np.unique(vectors, axis=0)) == 6


def test_processes_share_a_new_cache():
    script = """
import sys
from fvtf.encoders.cache import Entry, shelves
for number in range(50):
    with shelves("shared") as (shelf,):
        shelf.put({b"same": Entry(b"x"), f"{sys.argv[1]} {number}".encode(): Entry(b"x" * 5000)})
"""
    assert [writer.communicate() and writer.returncode for writer in [python(script, n) for n in range(3)]] == [0] * 3
    with shelves("shared") as (shelf,):
        assert all(f"{writer} {number}".encode() in shelf for writer in range(3) for number in range(50))


@pytest.mark.parametrize("obstacle", ["cache", f"cache/{FILE}"])
def test_an_unusable_cache_names_the_fix(obstacle, products, tmp_path):
    (tmp_path / obstacle).parent.mkdir(exist_ok=True)
    (tmp_path / obstacle).write_text("neither a folder nor a database" * 20)
    with pytest.raises(FolderError, match="FVTF_CACHE"):
        thumbnails(products)


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_disk_names_the_fix_and_spoils_nothing(products):
    before = thumbnails(products)
    script = """
import resource
from fvtf.encoders.cache import Entry, shelves
resource.setrlimit(resource.RLIMIT_FSIZE, (2**18, 2**18))
try:
    with shelves("large") as (shelf,):
        shelf.put({b"key": Entry(bytes(2**20))})
except Exception as error:
    print(repr(error))
"""
    assert "Free some space" in python(script).communicate()[0]
    assert thumbnails(products) == before
