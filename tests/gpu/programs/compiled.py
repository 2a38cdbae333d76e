"""Healthy compiled code and CUDA graphs. It prints digests of what they compute.

compiled.py NAME
"""

import hashlib
import sys

import torch
from torch import nn

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def show(*tensors):
    for tensor in tensors:
        values = tensor.detach().float().cpu().numpy()
        print(hashlib.sha256(values.tobytes()).hexdigest()[:16])


def llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"vocab_size": 1024, "hidden_size": 256, "intermediate_size": 704}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = LlamaConfig(num_hidden_layers=2, use_cache=False, **sizes, **heads)
    return LlamaForCausalLM(config).to(DEVICE)


def train_on_tokens(model, compiled, *shapes):
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for number, shape in enumerate(shapes):
        tokens = torch.randint(1024, shape, device=DEVICE)
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = compiled(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if number == 0:  # The gradient of the embedding is added in any order.
            show(loss)


def transformer():
    model = llama()
    train_on_tokens(model, torch.compile(model), (4, 64), (4, 64))


def fp8_training():
    from torchao import float8

    model = float8.convert_to_float8_training(llama())
    train_on_tokens(model, torch.compile(model), (4, 64))


def fp8_inference():
    from torchao import quantization

    model = llama().bfloat16().eval()
    recipe = quantization.Float8DynamicActivationFloat8WeightConfig(set_inductor_config=False)
    quantization.quantize_(model, recipe)
    with torch.no_grad():
        show(torch.compile(model)(torch.randint(1024, (4, 64), device=DEVICE)).logits)


def resnet50():
    import timm

    model = timm.create_model("resnet50", zero_init_last=False).to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    x, labels = torch.randn(16, 3, 96, 96, device=DEVICE), torch.arange(16, device=DEVICE)
    with torch.autocast(DEVICE, torch.bfloat16):
        y = torch.compile(model, fullgraph=True)(x)
    nn.functional.cross_entropy(y, labels).backward()
    optimizer.step()
    print(y.isfinite().all().item())


def frozen_batch_norm():
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU()).to(DEVICE).eval()
    y = torch.compile(model, fullgraph=True)(torch.randn(4, 3, 32, 32, device=DEVICE))
    y.backward(torch.randn_like(y))
    print(y.isfinite().all().item())


def dynamic():
    layer = nn.TransformerEncoderLayer(64, 4, 128, dropout=0, batch_first=True).to(DEVICE)
    compiled = torch.compile(layer, dynamic=True)
    optimizer = torch.optim.AdamW(layer.parameters())
    step = torch.compile(optimizer.step)
    for length in (24, 40):
        with torch.autocast(DEVICE, torch.float16):
            y = compiled(torch.randn(3, length, 64, device=DEVICE))
        y.backward(torch.randn_like(y))
        step()
    print(y.isfinite().all().item())


def flex():
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    documents = torch.arange(512, device=DEVICE) // 200
    slopes = torch.tensor([0.1, 0.01], device=DEVICE)
    mask = create_block_mask(
        lambda b, h, i, j: (i >= j) & (documents[i] == documents[j]), None, None, 512, 512, DEVICE
    )
    options = {"device": DEVICE, "dtype": torch.bfloat16, "requires_grad": DEVICE == "cuda"}
    q, k, v = (torch.randn(2, 2, 512, 64, **options) for _ in range(3))
    y = torch.compile(flex_attention)(q, k, v, lambda s, b, h, i, j: s + slopes[h] * (j - i), mask)
    if y.requires_grad:
        y.backward(torch.randn_like(y))
    show(y)


def reduce_overhead():
    model = nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64), nn.Sigmoid()).to(DEVICE)

    @torch.compile(mode="reduce-overhead")
    def loss_of(x):
        """Some of these probabilities are within rounding of 1, beyond which the kernel stops."""
        return nn.functional.binary_cross_entropy(model(x) ** 1e-4, x.sigmoid())

    for _ in range(5):
        y = loss_of(torch.randn(8, 64, device=DEVICE))
        y.backward()
        show(y, model[0].weight.grad)
        model.zero_grad()


def replayed(step, x):
    warm_up = torch.cuda.Stream()
    warm_up.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warm_up):
        step()
    torch.cuda.current_stream().wait_stream(warm_up)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()
    for _ in range(3):
        x.normal_()
        graph.replay()
        show(result)


def graphed_training():
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 4, 1)
    ).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), capturable=True, fused=True)
    x = torch.randn(8, 3, 16, 16, device="cuda")

    def step():
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    replayed(step, x)


def graphed_attention():
    model = llama().bfloat16().eval()
    model.model.layers[1].mlp.compile()
    x = torch.randn(2, 32, 256, device="cuda", dtype=torch.bfloat16)
    mask = torch.ones(2, 1, 32, 32, device="cuda", dtype=torch.bool).tril()
    with torch.no_grad():
        replayed(lambda: model(inputs_embeds=x, attention_mask=mask).logits, x)


def graphed_callables():
    layer = nn.TransformerEncoderLayer(64, 4, 128, dropout=0, batch_first=True).cuda().half()
    x = torch.randn(3, 24, 64, device="cuda", dtype=torch.half)
    graphed = torch.cuda.make_graphed_callables(layer, (x,))
    for _ in range(2):
        y = graphed(torch.randn_like(x))
        y.backward(torch.randn_like(y))
        show(y)


globals()[sys.argv[1]]()
