"""The real ResNet-18 and pictures, for tests marked `download`."""

import functools
import io
import runpy
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from PIL import Image

from tests.support.paths import EXAMPLES


@functools.cache
def resnet():
    return runpy.run_path(str(EXAMPLES / "resnet.py"))


def weights_file():
    try:
        return Path(hf_hub_download(resnet()["MODEL"], resnet()["WEIGHTS_FILE"]))
    except OSError as error:
        pytest.skip(f"{resnet()['MODEL']} cannot be downloaded: {error}")


def encoded(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "BMP")
    return file.getvalue()


KNOWN = {"chelsea": (285, 0.966), "coffee": (967, 0.999), "camera": (872, 0.983)}
