"""What the other processes do. It imports little, since each spawned process imports it."""

import aarray as aa


def add_one(*arrays):
    for x in arrays:
        x += 1
        x.wait_to_read().result()
    return arrays


def make():
    return aa.full(200_000, 7, device="cpu_shared")  # Still pending.


def put_one(queue):
    queue.put(make())


def stay(connection):
    mine = make()
    connection.send(mine)
    kept = connection.recv()
    connection.send(kept.shape)
    connection.recv()
