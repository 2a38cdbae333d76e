"""Healthy work that is all seen: pinned batches, copies that do not block, and a thread."""

import os
import threading

os.environ["CUDA_VISIBLE_DEVICES"] = "0"
import torch

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Conv1d(4, 8, 3), torch.nn.BatchNorm1d(8)).cuda()
optimizer = torch.optim.AdamW(model.parameters())


def train():
    batches = torch.utils.data.DataLoader(
        torch.randn(8, 4, 4096), 4, num_workers=1, pin_memory=True, generator=torch.Generator()
    )
    for batch in batches:
        model(batch.cuda(non_blocking=True)).square().mean().backward()
        optimizer.step()


thread = threading.Thread(target=train)
thread.start()
thread.join()
source = torch.randn(4096, 4096, device="cuda")
target = torch.zeros(4096, 4096, pin_memory=True).copy_(source.T, non_blocking=True)
torch.cuda.synchronize()
print(target[5, 7].item())
