"""Records one training step with random weights. It needs torchvision or transformers.

training_step.py resnet50|gpt2 fp32|bf16 B.h5
"""

import sys

import torch

import firstdiff

name, precision, bundle = sys.argv[1:]
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
optimizer: torch.optim.Optimizer
if name == "resnet50":
    from torchvision.models import resnet50

    model = resnet50().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    x, labels = torch.randn(2, 3, 224, 224).to(device), torch.randint(1000, (2,)).to(device)
else:
    from transformers import AutoModelForCausalLM, GPT2Config

    model = AutoModelForCausalLM.from_config(GPT2Config(attn_pdrop=0)).to(device).train()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    x = labels = torch.randint(50257, (2, 64)).to(device)

with firstdiff.record(bundle, model):
    with torch.autocast(device, torch.bfloat16, enabled=precision == "bf16"):
        if name == "resnet50":
            loss = torch.nn.functional.cross_entropy(model(x), labels)
        else:
            loss = model(x, labels=labels).loss
    loss.backward()
    optimizer.step()
