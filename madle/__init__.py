"""Depression severity (PHQ-8) from speech, after the MA-DLE paper."""

import os

# ONNX Runtime would otherwise store a device id, and report its use to its makers. It reads this when imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
