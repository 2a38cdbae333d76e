"""The models of check_real_models.py, with realistic inputs. Needs torch, transformers, timm."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import timm
import torch
import transformers
from torch import Tensor, nn

SENTENCES = [
    "The same model gives another answer after the driver was upgraded, and nobody knows why.",
    "Paris is the capital of France.",
]


@dataclass
class Example:
    module: nn.Module
    inputs: dict[str, Tensor]  # In the order of the module's arguments.


class FirstOutput(nn.Module):
    """Calls a model of transformers by keyword, and drops its caches and optional outputs."""

    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


class UNet(nn.Module):
    """Two levels. One goes back up by transposed convolution, the other by interpolation."""

    def __init__(self) -> None:
        super().__init__()

        def block(before: int, after: int) -> nn.Module:
            return nn.Sequential(
                nn.Conv2d(before, after, 3, padding=1),
                nn.GroupNorm(8, after),
                nn.SiLU(),
                nn.Conv2d(after, after, 3, padding=1),
                nn.InstanceNorm2d(after, affine=True),
                nn.LeakyReLU(),
            )

        self.down1, self.down2, self.bottom = block(3, 32), block(32, 64), block(64, 128)
        self.widen = nn.ConvTranspose2d(128, 64, 2, stride=2)
        self.up2, self.up1 = block(128, 64), block(96, 32)
        self.head = nn.Conv2d(32, 2, 1)
        for norm in self.modules():
            if isinstance(norm, nn.GroupNorm | nn.InstanceNorm2d):  # Ones and zeros hide mistakes.
                nn.init.normal_(norm.weight, 1, 0.2)
                nn.init.normal_(norm.bias, 0, 0.2)

    def forward(self, image: Tensor) -> Any:
        fine = self.down1(image)
        coarse = self.down2(nn.functional.max_pool2d(fine, 2))
        x = self.bottom(nn.functional.max_pool2d(coarse, 2))
        x = self.up2(torch.cat([self.widen(x), coarse], 1))
        x = nn.functional.interpolate(x, scale_factor=2, mode="bilinear")
        return self.head(self.up1(torch.cat([x, fine], 1)))


def picture(size: int) -> Tensor:
    """Smooth shapes with grain and a flat corner, in the range of a normalised photograph."""
    shapes = nn.functional.interpolate(torch.randn(1, 3, 7, 7), size=size, mode="bicubic")
    image = (shapes + 0.1 * torch.randn(shapes.shape)).clamp(-2, 2)
    image[..., : size // 4, : size // 4] = 2
    return image


def by_keyword(model: nn.Module, inputs: dict[str, Tensor]) -> Example:
    return Example(FirstOutput(model, list(inputs)), inputs)


def language_model(kind: Any, name: str, attention: str) -> Example:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    tokens = tokenizer(SENTENCES, padding=True, return_tensors="pt")
    model = kind.from_pretrained(name, attn_implementation=attention)
    model.config.use_cache = False
    return by_keyword(model, {key: tokens[key] for key in ("input_ids", "attention_mask")})


def resnet50(_attention: str) -> Example:
    return Example(timm.create_model("resnet50.a1_in1k", pretrained=True), {"image": picture(224)})


def vit(attention: str) -> Example:
    model = transformers.AutoModelForImageClassification.from_pretrained(
        "google/vit-base-patch16-224", attn_implementation=attention
    )
    return by_keyword(model, {"pixel_values": picture(224)})


def distilbert(attention: str) -> Example:
    name = "distilbert/distilbert-base-uncased"
    return language_model(transformers.AutoModelForMaskedLM, name, attention)


def gpt2(attention: str) -> Example:
    return language_model(transformers.AutoModelForCausalLM, "openai-community/gpt2", attention)


def unet(_attention: str) -> Example:
    return Example(UNet(), {"image": picture(128)})


# Each takes the name of an attention implementation of transformers.
MODELS: dict[str, Callable[[str], Example]] = {
    build.__name__: build for build in (resnet50, vit, distilbert, gpt2, unet)
}
