"""A small language model in several forms, for comparing one program with another."""

import math

import torch
from torch import nn
from torch.nn import functional

import firstdiff

WIDTH, HEADS, WORDS = 64, 4, 97


class Norm(nn.LayerNorm):
    by_hand = False

    def forward(self, x):
        if not self.by_hand:
            return super().forward(x)
        centered = x - x.mean(-1, keepdim=True)
        scale = torch.rsqrt(centered.pow(2).mean(-1, keepdim=True) + self.eps)
        return centered * scale * self.weight + self.bias


class Attention(nn.Module):
    fused, causal, fill, scale = False, True, -math.inf, 1 / math.sqrt(WIDTH // HEADS)

    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        batch, length, _ = x.shape
        q, k, v = self.qkv(x).view(batch, length, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        if self.fused:
            mixed = functional.scaled_dot_product_attention(
                q, k, v, is_causal=self.causal, scale=self.scale
            )
        else:
            hidden = torch.ones(length, length, dtype=torch.bool).triu(1 if self.causal else 2)
            scores = (q @ k.transpose(-1, -2) * self.scale).masked_fill(hidden, self.fill)
            mixed = scores.softmax(-1) @ v
        return self.out(mixed.transpose(1, 2).reshape(x.shape))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.attention = Norm(WIDTH), Attention()
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 128), nn.GELU(), nn.Linear(128, WIDTH))

    def forward(self, x):
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.blocks = nn.Sequential(*[Block() for _ in range(3)])
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens):
        return self.head(self.blocks(self.embedding(tokens)))


def decoder(**forms):
    """Each form is set on every module that has such an attribute."""
    torch.manual_seed(0)
    model = Decoder()
    for module in model.modules():
        vars(module).update({name: it for name, it in forms.items() if hasattr(module, name)})
    return model


def tokens(seed=1, length=24):
    return torch.randint(WORDS, (2, length), generator=torch.Generator().manual_seed(seed))


def recording(path, model=None, **options):
    return firstdiff.record(path, model, quiet=True, force=True, **options)


def record_call(path, model, x=None, **options):
    x = tokens() if x is None else x
    with torch.no_grad(), recording(path, model, **options):
        model(x)
    return path
