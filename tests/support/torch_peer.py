"""What PyTorch gives. It runs in a process of its own, which importing PyTorch changes."""

import torch
from safetensors.torch import load_file

from tests.support.pretrained import resnet


def values_and_gradients(call):
    xs = [torch.tensor(x, requires_grad=True) for x in call.operands]
    module = torch.nn.functional if hasattr(torch.nn.functional, call.name) else torch
    found = call(module, torch.tensor, xs)
    ys = found if isinstance(found, tuple) else (found,)
    return [y.detach().numpy() for y in (*ys, *torch.autograd.grad((ys[0] ** 2).sum(), xs))]


def logits(file, pictures):
    return resnet()["logits"](load_file(file), torch.tensor(pictures), torch.nn.functional).numpy()
