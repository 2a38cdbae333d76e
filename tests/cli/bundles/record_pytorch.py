"""What each v*_pytorch.h5 recorded: python -m firstdiff record -o B.h5 record_pytorch.py"""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 3), nn.ReLU(inplace=True), nn.Dropout(0.25), nn.LayerNorm(3))
x = torch.arange(8.0).reshape(4, 2).t()
loss = torch.special.erfcx(model(x)).sum()
loss.backward()
