"""A recommender that learns from ratings while it answers, by matrix factorisation.

    python examples/recommender.py

Each of a million users has a row of tastes. A step's gradient holds only the rows that it used,
so it costs the same for any number of users, and no request waits for a pass over the table.
"""

import asyncio
import time

import numpy as np
from numpy.typing import ArrayLike, NDArray
from tqdm import tqdm

import aarray as aa

USERS, ITEMS, WIDTH = 1_000_000, 500, 16
LEARNING_RATE, DECAY = 0.03, 0.02


class Recommender:
    def __init__(self) -> None:
        rng = aa.random.Generator(seed=0)
        self.users = rng.normal(scale=0.1, size=(USERS, WIDTH))
        self.items = rng.normal(scale=0.1, size=(ITEMS, WIDTH))
        self.tables = [self.users, self.items]
        for table in self.tables:
            table.attach_grad("null")  # No shared `.grad`: each step asks for its own.
        self.optimiser = aa.optim.SGD(self.tables, LEARNING_RATE)

    def rows(self, users: ArrayLike, items: ArrayLike) -> tuple[aa.Array, aa.Array]:
        return (
            aa.nn.embedding(users, self.users, sparse=True),
            aa.nn.embedding(items, self.items, sparse=True),
        )

    async def learn(self, users: ArrayLike, items: ArrayLike, ratings: ArrayLike) -> None:
        with aa.autograd.record():
            tastes, traits = self.rows(users, items)
            errors = (tastes * traits).sum(1) - ratings
            loss = (errors**2).sum() + DECAY * (tastes**2 + traits**2).sum()
        # Awaited before the step is queued, so that readers never wait for the backward pass.
        gradients = await asyncio.gather(*aa.autograd.grad(loss, self.tables))
        await self.optimiser.step(gradients)

    async def predict(self, users: ArrayLike, items: ArrayLike) -> NDArray[np.float32]:
        tastes, traits = self.rows(users, items)
        return await (tastes * traits).sum(1).numpy()

    async def recommend(self, user: int, count: int = 5) -> list[int]:
        scores = self.items @ self.users[user]
        return await aa.argsort(scores, descending=True)[:count].tolist()


# The rest drives it with generated ratings, from a few thousand of the million users.

ACTIVE_USERS, HIDDEN_WIDTH, NOISE = 1000, 4, 0.2
LEARNERS, ASKERS, STEPS, BATCH = 2, 2, 800, 256


class Audience:
    """Hidden tastes, which the recommender sees only through noisy ratings."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.users = self.rng.choice(USERS, ACTIVE_USERS, replace=False)
        tastes = self.rng.normal(size=(ACTIVE_USERS, HIDDEN_WIDTH))
        self.liking = tastes @ self.rng.normal(scale=0.5, size=(HIDDEN_WIDTH, ITEMS))

    def rate(self, count: int, held_out: bool = False) -> tuple[NDArray, NDArray, NDArray]:
        """Users, items and ratings. Each user's held-out items never appear in training."""
        who, tens = (
            self.rng.integers(ACTIVE_USERS, size=count),
            self.rng.integers(ITEMS // 10, size=count),
        )
        items = 10 * tens + (who + (0 if held_out else self.rng.integers(1, 10, count))) % 10
        ratings = self.liking[who, items] + self.rng.normal(scale=NOISE, size=count)
        return self.users[who], items, ratings.astype(np.float32)


async def main() -> None:
    model, audience = Recommender(), Audience()
    *pairs, ratings = audience.rate(10_000, held_out=True)

    async def error() -> float:
        return float(np.sqrt(np.mean((await model.predict(*pairs) - ratings) ** 2)))

    before = await error()
    latencies: list[float] = []
    progress = tqdm(total=STEPS, desc="Learning", unit="step")

    async def learner() -> None:
        for _ in range(STEPS // LEARNERS):
            await model.learn(*audience.rate(BATCH))
            progress.update()

    async def asker(learning: asyncio.Future[list[None]]) -> None:
        while not learning.done():
            began = time.perf_counter()
            await model.recommend(audience.users[len(latencies) % ACTIVE_USERS])
            latencies.append(time.perf_counter() - began)
            await asyncio.sleep(0.002)

    with progress:
        learning = asyncio.gather(*(learner() for _ in range(LEARNERS)))
        await asyncio.gather(learning, *(asker(learning) for _ in range(ASKERS)))
    median, tail = 1000 * np.percentile(latencies, [50, 99])
    print(
        f"Answered {len(latencies)} requests meanwhile: median {median:.1f} ms, 99% {tail:.1f} ms"
    )
    print(f"Held-out error: {before:.2f} before, {await error():.2f} after; the noise is {NOISE}")


if __name__ == "__main__":
    asyncio.run(main())
