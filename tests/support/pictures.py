import io

import numpy as np
from PIL import Image


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def ramp(height=24, width=40):
    """Smooth enough to survive lossy formats, and different in every orientation."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([y * 255 // height, x * 255 // width, np.full_like(x, 90)]).astype(np.uint8)


def encode(picture, format="PNG", **options):
    if isinstance(picture, np.ndarray):
        picture = Image.fromarray(picture)
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()
