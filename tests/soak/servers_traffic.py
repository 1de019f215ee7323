"""What each example server is asked, and what it must answer."""

import asyncio
import io
import itertools
import json
import random
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import skimage.data
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.numpy import load_file, save_file
from sklearn.datasets import load_digits
from tokenizers import Tokenizer, Truncation

from tests.support import digits, embeddings, pretrained


class Request(NamedTuple):
    path: str
    body: bytes
    status: int = 200
    check: Callable[[dict], bool] = bool  # Whether the JSON of a 200 is right.


def as_json(**fields) -> bytes:
    return json.dumps(fields).encode()


class Traffic:
    command: list[str]  # Python's arguments, in examples/. A `--port` follows.
    largest_burst: int
    bad: list[Request]

    def good(self, rng: random.Random) -> Request:
        raise NotImplementedError

    async def reload(self, ask, rng: random.Random) -> None:
        """Change the weights, if the server has a route for that."""


class Digits(Traffic):
    largest_burst = 12
    TRAINED = 150  # Steps, after which a prediction must be mostly right.

    def __init__(self, folder: Path) -> None:
        self.command = ["-m", "uvicorn", "digits_server:app", "--host=127.0.0.1", "--workers=1"]
        self.images, self.labels = load_digits(return_X_y=True)
        self.newest = 0
        self.versions: set[int] = set()
        refusals = digits.REFUSALS.values()
        self.bad = [Request("/learn", b, status) for b, status, _ in refusals if not callable(b)]

    def good(self, rng):
        rows = rng.sample(range(len(self.images)), rng.randint(32, 256))
        images, labels = self.images[rows].tolist(), self.labels[rows]
        if rng.random() < 0.3:
            body = as_json(images=images, labels=labels.tolist())
            return Request("/learn", body, check=partial(self.is_a_new_step, self.newest))
        check = partial(self.is_a_good_guess, self.newest, labels)
        return Request("/predict", as_json(images=images), check=check)

    def is_a_new_step(self, earlier, answer):
        is_new = answer["version"] > earlier and answer["version"] not in self.versions
        self.versions.add(answer["version"])
        self.newest = max(self.newest, answer["version"])
        return is_new

    def is_a_good_guess(self, earlier, labels, answer):
        accuracy = np.mean(answer["labels"] == labels)
        return answer["version"] >= earlier and (earlier < self.TRAINED or accuracy >= 0.75)


class Images(Traffic):
    largest_burst = 10

    def __init__(self, folder: Path) -> None:
        self.command = ["image_server.py"]
        self.pictures = []
        for (name, known), kind in itertools.product(pretrained.KNOWN.items(), ("BMP", "PNG")):
            Image.fromarray(getattr(skimage.data, name)()).save(file := io.BytesIO(), kind)
            check = partial(self.is_known, *known)
            self.pictures.append(Request("/classify", file.getvalue(), check=check))
        halves = [each.body[: len(each.body) // 2] for each in self.pictures]
        self.bad = [Request("/classify", body, 400) for body in (b"", b"plain text", *halves)]
        self.bad.append(Request("/classify", bytes(16 * 2**20 + 1), 413))

    def good(self, rng):
        return rng.choice(self.pictures)

    @staticmethod
    def is_known(number, probability, answer):
        best = answer["classes"][0]
        return best["class"] == number and abs(best["probability"] - probability) <= 0.01


class Embeddings(Traffic):
    """Two sets of weights take turns. Every array differs, so a mix of them matches neither."""

    largest_burst = 40
    SHORT = tuple(  # Of one length, so that the warm-up meets most shapes.
        f"The {animal} slept very well on the old green chair all night long."
        for animal in ("cat", "dog", "bird", "horse", "mouse", "fox", "bear", "wolf")
    )

    def __init__(self, folder: Path) -> None:
        self.command = ["embedding_server.py", f"--folder={folder}"]
        self.served, self.generation = folder / "model.safetensors", 0
        for name in (self.served.name, "config.json", "tokenizer.json"):
            shutil.copyfile(hf_hub_download(embeddings.MODEL, name), folder / name)
        even, rng = load_file(self.served), np.random.default_rng(0)
        odd = {
            name: x + (0.01 * rng.standard_normal(x.shape, np.float32)).astype(x.dtype)
            for name, x in even.items()
        }
        self.files = [folder / "even", folder / "odd"]
        save_file(even, self.files[0])
        save_file(odd, self.files[1])
        self.damaged = folder / "damaged"
        self.damaged.write_bytes(self.served.read_bytes()[: 2**20])

        tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
        self.expected = {}
        for text in (*self.SHORT, *embeddings.SENTENCES):
            (tokens,) = tokenizer.encode_batch([text], padding=None, truncation=Truncation(256))
            self.expected[text] = [
                embeddings.reference(weights, tokens.ids, layers=6, heads=12)
                for weights in (even, odd)
            ]
        self.bad = [
            Request("/embed", b"\x80\x81", 400),
            Request("/embed", b" " * 70_000, 413),
            *(
                Request("/embed", body, 422)
                for body in (b"", b'{"text": "a', as_json(text="\ud800"), as_json(text="a" * 5000))
            ),
        ]

    def good(self, rng):
        text = rng.choice(self.SHORT if rng.random() < 0.9 else embeddings.SENTENCES)
        check = partial(self.is_right, self.generation, self.expected[text])
        return Request("/embed", as_json(text=text), check=check)

    @staticmethod
    def is_right(earlier, expected, answer):
        error = np.abs(expected[answer["generation"] % 2] - answer["embedding"]).max()
        return answer["generation"] >= earlier and error <= 1e-4

    async def reload(self, ask, rng):
        await asyncio.sleep(rng.uniform(0, 0.1))
        following = self.generation + 1
        self.served.unlink()
        if rng.random() < 0.25:
            self.served.hardlink_to(self.damaged)
            await ask(Request("/reload", b"", 409))
        else:
            self.served.hardlink_to(self.files[following % 2])
            await ask(Request("/reload", b"", check={"generation": following}.__eq__))
            self.generation = following


SERVERS = {"digits": Digits, "image": Images, "embedding": Embeddings}
