"""Three architectures of each kind, which were chosen before any of them was timed."""

import os
import subprocess
from pathlib import Path

from models import suite

KINDS = {
    "classification": ("regnet-y", "mobilevit", "inception-v3"),
    "text": ("distilbert", "deberta", "modernbert"),
    "speech": ("whisper-encoder", "conformer", "hifi-gan"),
    "segmentation": ("deeplab-v3", "segformer", "u-net"),
    "detection": ("ssdlite", "rt-detr", "fcos"),
    "image synthesis": ("vae-decoder", "style-transfer", "super-resolution"),
    "3-D": ("u-net-3d", "r2plus1d", "pointnet"),
    "recurrent or tabular": ("lstm-tagger", "gru-forecaster", "deep-and-cross"),
}
HELD_OUT = ("inception-v3", "modernbert", "hifi-gan", "u-net", "fcos", "pointnet")
"""These show how models fare that no tuning has used, so keep them out of your profiles."""

NAMES = tuple(name for names in KINDS.values() for name in names)


def model_path(name: str) -> Path:
    """Return the file of an architecture. One that is not cached is exported from PyTorch."""
    path = suite.model_path(name)
    if not path.exists():
        script = Path(__file__).parents[1] / "export_architectures.py"
        python = f"{os.environ['ONWARD_TORCH']}/bin/python"
        subprocess.run([python, "-W", "ignore", script, name], check=True)
    return path
