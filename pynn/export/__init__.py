"""ONNX files, and the MQL5 include that runs them in MetaTrader 5."""

from importlib.util import find_spec

if not (find_spec("onnx") and find_spec("onnxruntime")):
    raise ImportError(
        "export needs pynn's optional extra 'onnx', on Python 3.14: pip install onnx onnxruntime",
        name="onnx",
    )

from pynn.export.api import Export, export_onnx

__all__ = ["Export", "export_onnx"]
