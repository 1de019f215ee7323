"""What PyTorch gives. It runs in a process of its own, which importing PyTorch changes."""

import inspect

import torch

from tests.optim.problems import RATES


def options(name):
    parameters = inspect.signature(getattr(torch.optim, name)).parameters.values()
    return [(x.name, x.kind, x.default) for x in parameters]


def trained(name, options, start, steps):
    params = [torch.tensor(x, requires_grad=True) for x in start]
    optimiser = getattr(torch.optim, name)(params, **options)
    for rate, grads in zip(RATES, steps, strict=True):
        optimiser.param_groups[0]["lr"] = rate
        for x, g in zip(params, grads, strict=True):
            x.grad = None if g is None else torch.tensor(g)
            if name == "SparseAdam":
                x.grad = x.grad.to_sparse(1)
        optimiser.step()
    return [x.detach().numpy() for x in params]


def clipped(grads, *options):
    params = [torch.tensor(g, requires_grad=True) for g in grads]
    for x in params:
        x.grad = x.detach().clone()
    norm = torch.nn.utils.clip_grad_norm_(params, *options)
    return [x.grad.numpy() for x in params], norm.item()
