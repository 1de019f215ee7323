"""ResNet-18 as plain `aa.nn` calls, with the weights of timm/resnet18.a1_in1k."""

import asyncio
from pathlib import Path
from typing import Any

import aarray as aa

MODEL, WEIGHTS_FILE = "timm/resnet18.a1_in1k", "model.safetensors"
#: The arguments of `aa.image.decode` that give a picture as this model expects it.
PREPARATION: dict[str, Any] = {
    "resize": 235,
    "crop": 224,
    "mean": [255 * value for value in (0.485, 0.456, 0.406)],
    "std": [255 * value for value in (0.229, 0.224, 0.225)],
}


async def load(folder: Path | None = None) -> dict[str, aa.Array]:
    """The weights, from a folder that holds model.safetensors, or else from Hugging Face."""
    if folder is None:
        from huggingface_hub import hf_hub_download  # `logits` needs only aarray.

        return await aa.load(await asyncio.to_thread(hf_hub_download, MODEL, WEIGHTS_FILE))
    return await aa.load(Path(folder) / WEIGHTS_FILE)


def logits(weights, pictures, nn=aa.nn):
    """1,000 scores for each of `pictures` (N, 3, H, W). `nn` may be `torch.nn.functional` too."""

    def layer(x, convolution, norm, stride=1):
        filters = weights[f"{convolution}.weight"]
        x = nn.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return nn.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    def block(x, name, stride):
        y = nn.relu(layer(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = layer(y, f"{name}.conv2", f"{name}.bn2")
        if stride > 1:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return nn.relu(y + x)

    x = nn.relu(layer(pictures, "conv1", "bn1", stride=2))
    x = nn.max_pool2d(x, 3, stride=2, padding=1)
    for stage, stride in enumerate((1, 2, 2, 2), start=1):
        x = block(x, f"layer{stage}.0", stride)
        x = block(x, f"layer{stage}.1", 1)
    x = nn.adaptive_avg_pool2d(x, 1)[:, :, 0, 0]
    return nn.linear(x, weights["fc.weight"], weights["fc.bias"])
