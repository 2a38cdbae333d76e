"""The fault of attention_dq.py, within a training step of a small transformer.

The second block's projection gives each query a first feature of 1, and each key one of -960.
"""

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

WORDS, WIDTH, HEADS, LENGTH = 100, 128, 2, 704
device = "cuda" if torch.cuda.is_available() else "cpu"
kernel = SDPBackend.CUDNN_ATTENTION if device == "cuda" else SDPBackend.FLASH_ATTENTION


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norm(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mask = torch.ones(LENGTH, LENGTH, dtype=torch.bool, device=device).tril()
        with sdpa_kernel(kernel):
            y = nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=mask)
        result: torch.Tensor = x + self.mlp(y.transpose(1, 2).flatten(2))
        return result


torch.manual_seed(0)
swamped = Block()
with torch.no_grad():
    weight, bias = swamped.qkv.weight.view(3, HEADS, -1, WIDTH), swamped.qkv.bias.view(3, HEADS, -1)
    weight[:2] /= 6
    weight[:2, :, 0] = 0
    bias[0, :, 0], bias[1, :, 0] = 1, -960
model = nn.Sequential(nn.Embedding(WORDS, WIDTH), Block(), swamped, nn.Linear(WIDTH, WORDS))
model.to(device, torch.bfloat16)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
tokens = torch.randint(WORDS, (2, LENGTH + 1)).to(device)
logits = model(tokens[:, :-1]).float()
torch.autograd.backward(nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten()))
optimizer.step()
