"""A small Llama with random weights and torchao's FP8. It prints a digest of what it computes.

quantized_llama.py inference|inference_by_rows|training|training_by_rows
"""

import hashlib
import sys

import torch
from torchao import float8, quantization
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
config = LlamaConfig(
    vocab_size=1024,
    hidden_size=256,
    intermediate_size=704,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
)
model = LlamaForCausalLM(config).to(device, torch.bfloat16)
tokens = torch.randint(1024, (2, 64), device=device)
by_rows = sys.argv[1].endswith("by_rows")
if sys.argv[1].startswith("inference"):
    granularity = quantization.PerRow() if by_rows else quantization.PerTensor()
    recipe = quantization.Float8DynamicActivationFloat8WeightConfig(granularity=granularity)
    quantization.quantize_(model.eval(), recipe)
    with torch.no_grad():
        result = model(tokens).logits
else:
    recipe = float8.Float8LinearConfig.from_recipe_name("rowwise" if by_rows else "tensorwise")
    float8.convert_to_float8_training(model, config=recipe)
    optimizer = torch.optim.AdamW(model.parameters())
    result = model(tokens, labels=tokens).loss
    result.backward()
    optimizer.step()
print(hashlib.sha256(result.detach().float().cpu().numpy().tobytes()).hexdigest())
