"""A model as a folder of ONNX and JSON files, which scores without PyTorch."""

from fvtf.export.folder import export

__all__ = ["export"]
