"""Captures a training step in a CUDA graph, and replays it."""

import torch

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU()).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
x = torch.randn(8, 64, device="cuda")


def step():
    optimizer.zero_grad()
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
    return loss.detach()


warm_up = torch.cuda.Stream()
warm_up.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(warm_up):
    step()
torch.cuda.current_stream().wait_stream(warm_up)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    loss = step()
for _ in range(3):
    x.normal_()
    graph.replay()
    print(loss.item())
