"""Pictures and text to vectors, through frozen pretrained networks and a cache on disk.

Importing this is cheap, and so is a call whose answers are cached: neither loads a network's libraries.
"""

from fvtf.encoders.content import copy_encoders
from fvtf.encoders.encode import Encoded, encode_pictures, encode_texts, thumbnails
from fvtf.encoders.names import DEFAULT_PICTURE_ENCODER, DEFAULT_TEXT_ENCODER, PICTURE_ENCODERS, check_encoder

__all__ = [
    "DEFAULT_PICTURE_ENCODER",
    "DEFAULT_TEXT_ENCODER",
    "PICTURE_ENCODERS",
    "Encoded",
    "check_encoder",
    "copy_encoders",
    "encode_pictures",
    "encode_texts",
    "thumbnails",
]
