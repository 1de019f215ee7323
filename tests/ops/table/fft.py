import numpy as np

from tests.ops.table import ALL, Case
from tests.support.dtype_rules import always, as_complex, real

SHAPES = [(3, 4, 5), (0, 2, 2)]


def transform(name, *args):
    gives_reals = name.startswith(("irfft", "hfft"))
    return Case(
        f"fft.{name}",
        lambda d: [d(), *args],
        kinds="biuf" if name.startswith(("rfft", "ihfft")) else ALL,
        dtype=(lambda dtype: real(as_complex(dtype))) if gives_reals else as_complex,
        shapes=SHAPES,
        tolerance=128,
    )


def frequencies(name):
    return Case(f"fft.{name}", lambda d: [*d.shape, 0.25], only="b", **FREQUENCIES)


FREQUENCIES = {"shapes": [(6,), (5,), (1,)], "dtype": always(np.float32)}

CASES = [
    transform("fft"),
    transform("ifft", 6, 1, "ortho"),
    transform("rfft", 3),
    transform("irfft", None, 1, "forward"),
    transform("hfft", 7),
    transform("ihfft", None, 1, "forward"),
    transform("fftn", (2, 6), (0, 2)),
    transform("ifftn", None, (2, 1)),
    transform("rfftn", (-1, 3), (2, 1), "ortho"),
    transform("irfftn", (3, 5), (0, 1)),
    *map(transform, ("fft2", "ifft2", "rfft2", "irfft2")),
    *map(frequencies, ("fftfreq", "rfftfreq")),
    Case("fft.fftshift", shapes=SHAPES),
    Case("fft.ifftshift", lambda d: [d(), -1], shapes=SHAPES),
]
