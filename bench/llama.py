"""A Llama of 1.1 billion parameters with random weights, in bfloat16."""

from typing import Any

import torch

PROMPT_TOKENS = 128


def make_llama(device: str, layers: int = 22) -> Any:
    """On a CPU it is far smaller, for a quick try."""
    from transformers import LlamaConfig, LlamaForCausalLM

    width, layers = (256, 2) if device == "cpu" else (2048, layers)
    config = LlamaConfig(
        hidden_size=width,
        intermediate_size=width * 11 // 4,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=4,
    )
    torch.manual_seed(0)
    with torch.device(device):
        return LlamaForCausalLM(config).to(torch.bfloat16)


def generate(model: Any, prompt_tokens: int, new_tokens: int) -> None:
    prompt = torch.arange(prompt_tokens, device=model.device)[None] + 10
    model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=False,
        min_new_tokens=new_tokens,
        max_new_tokens=new_tokens,
        pad_token_id=0,
    )
