"""Continuous batching: sequences join and leave a running batch at any token.

Each turn reads one chunk of one prompt, and then draws a token for every sequence whose prompt has
been read. So a long prompt delays the others' next token by one chunk at most.
"""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import llama
import numpy as np

import aarray as aa

CHUNK = 64  # Tokens of a prompt that are read in one turn.
SHORTEST_CHUNK, SHORTEST_VIEW = 16, 128
MAX_WAITING = 32


class GenerationError(Exception):
    """A step of the model failed. The cause is in the log."""


@dataclass(eq=False)
class Sequence:
    tokens: list[int]  # The prompt, and then what is drawn.
    max_length: int
    temperature: float = 0.0
    top_p: float = 1.0
    rng: aa.random.Generator = field(default_factory=aa.random.Generator)
    cached: int = 0  # How many of the tokens the cache holds.
    is_done: bool = False
    drawn: asyncio.Queue = field(default_factory=asyncio.Queue)

    def draw(self, logits: aa.Array) -> aa.Array:
        if self.temperature < 1e-5:
            return aa.argmax(logits)
        logits = logits / self.temperature
        if self.top_p < 1:  # Keep the fewest tokens whose probabilities add up to it.
            ranked = aa.sort(logits, descending=True)
            last = (aa.cumulative_sum(aa.nn.softmax(ranked, 0))[:-1] < self.top_p).sum()
            logits = aa.where(logits >= ranked[last], logits, -np.inf)
        return self.rng.categorical(logits)

    def finish(self, error: GenerationError | None = None) -> None:
        self.is_done = True
        self.drawn.put_nowait(error)

    async def __aiter__(self) -> AsyncIterator[int]:
        while (token := await self.drawn.get()) is not None:
            if isinstance(token, GenerationError):
                raise token
            yield token


def rounded_up(number: int, least: int, most: int) -> int:
    """To a power of two, since each shape is compiled once."""
    return min(max(least, 1 << (number - 1).bit_length()), most)


class Scheduler:
    def __init__(self, model: llama.Model, end_tokens: set[int], rows: int, context: int) -> None:
        self.model, self.end_tokens, self.rows, self.context = model, end_tokens, rows, context
        self.cache = model.new_cache(rows, context)
        self.waiting: deque[Sequence] = deque()
        self.running: list[Sequence] = []  # Each has the cache's row of the same index.
        self.reading: deque[Sequence] = deque()  # Running, and taking turns with their prompts.
        self.has_work = asyncio.Event()
        self.hidden_states, self.forward = map(aa.compile, (model.hidden_states, model.forward))
        self.signatures: set[tuple] = set()

    @contextmanager
    def generating(self, sequence: Sequence) -> Iterator[Sequence]:
        """The sequence gains tokens until it is done or this block ends."""
        if len(self.waiting) + len(self.running) >= self.rows + MAX_WAITING:
            raise aa.OverloadedError(f"{MAX_WAITING} requests are already waiting.")
        self.waiting.append(sequence)
        self.has_work.set()
        try:
            yield sequence
        finally:
            sequence.is_done = True
            if sequence in self.waiting:
                self.waiting.remove(sequence)

    async def run(self) -> None:
        while await self.has_work.wait():
            try:
                self.regroup()
                if not self.running:
                    self.has_work.clear()
                await self.read_chunk()
                await self.draw_tokens()
            except Exception:
                logging.getLogger(__name__).exception("A step failed")
                for sequence in self.running:
                    sequence.finish(GenerationError("The model failed."))
                self.running.clear()
                self.reading.clear()
                self.cache = self.model.new_cache(self.rows, self.context)  # A failure stays.
            await asyncio.sleep(0)

    def regroup(self) -> None:
        """Keep the running sequences in the first rows, so that one view of the cache has all."""
        for row in reversed(range(len(self.running))):
            if self.running[row].is_done:
                last = self.running.pop()
                if row < len(self.running):
                    filled = self.cache[:, :, :, : last.cached]
                    filled[:, row] = filled[:, len(self.running)]
                    self.running[row] = last
        while self.waiting and len(self.running) < self.rows:
            self.running.append(self.waiting.popleft())
            self.reading.append(self.running[-1])
        self.reading = deque(s for s in self.reading if not (s.is_done or is_read(s)))

    async def read_chunk(self) -> None:
        """A prompt's last token is left to `draw_tokens`, so a chunk needs no logits."""
        if not self.reading:
            return
        sequence = self.reading[0]
        self.reading.rotate(-1)
        start, end = sequence.cached, min(sequence.cached + CHUNK, len(sequence.tokens) - 1)
        size = rounded_up(end - start, SHORTEST_CHUNK, CHUNK)
        positions = np.minimum(np.arange(start, start + size), end - 1)  # The last one pads.
        tokens, row = np.take(sequence.tokens, positions), self.running.index(sequence)
        await self.step(self.hidden_states, tokens[None], positions[None], row)
        sequence.cached = end

    async def draw_tokens(self) -> None:
        ready = {row: s for row, s in enumerate(self.running) if is_read(s) and not s.is_done}
        if not ready:
            return
        # A row that is not ready writes to its next position, which is overwritten before use.
        tokens, positions = np.zeros((2, rounded_up(max(ready) + 1, 1, self.rows), 1), np.int64)
        for row, sequence in enumerate(self.running[: len(tokens)]):
            tokens[row], positions[row] = sequence.tokens[sequence.cached], sequence.cached
        logits = await self.step(self.forward, tokens, positions)
        drawn = await aa.stack([s.draw(logits[row]) for row, s in ready.items()]).tolist()
        for sequence, token in zip(ready.values(), drawn, strict=True):
            sequence.cached += 1
            sequence.tokens.append(token)
            sequence.drawn.put_nowait(token)
            if token in self.end_tokens or len(sequence.tokens) >= sequence.max_length:
                sequence.finish()

    async def step(self, function, tokens, positions, row: int = 0) -> aa.Array:
        length = rounded_up(int(positions.max()) + 1, SHORTEST_VIEW, self.context)
        cache = self.cache[:, row : row + len(tokens), :, :length]
        if (tokens.shape, length) in self.signatures:
            return await function(tokens, positions, cache)
        self.signatures.add((tokens.shape, length))  # Compiling it would stall the loop.
        return await (await asyncio.to_thread(function, tokens, positions, cache))

    async def warm_up(self) -> None:
        """Compile the steps of a short chat now, or the first request would pay for that."""
        async with aa.warm_up():
            for function, size in (self.hidden_states, CHUNK), (self.forward, 1):
                tokens, positions = np.zeros((2, 1, size), np.int64)
                await self.step(function, tokens, positions)


def is_read(sequence: Sequence) -> bool:
    return sequence.cached == len(sequence.tokens) - 1
