"""Runs a small model with random weights, and prints a digest of its results and generators.

everyday_model.py bert|bert_bf16|mixtral|lstm_ctc|whisper|faster_rcnn|llama
"""

import hashlib
import sys

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
SIZES = {"vocab_size": 512, "hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2}
SIZES["num_attention_heads"] = 2


def train(model, loss_of):
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-3)
    losses = []
    for _ in range(2):
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.detach())
    return losses[:1]  # Gradients are added in any order, so the second differs from run to run.


def padded_tokens():
    tokens = torch.randint(1, 512, (3, 48))
    mask = torch.arange(48) < torch.tensor([[48], [31], [17]])
    batch = {"input_ids": tokens * mask, "attention_mask": mask.long()}
    batch["labels"] = tokens.masked_fill(~mask, -100)
    return {name: tensor.to(device) for name, tensor in batch.items()}


def bert(autocast=False):
    from transformers import BertConfig, BertForMaskedLM

    model, batch = BertForMaskedLM(BertConfig(**SIZES)).to(device), padded_tokens()

    def loss():
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            return model(**batch).loss

    return train(model, loss)


def bert_bf16():
    return bert(autocast=True)


def mixtral():
    from transformers import AutoModelForCausalLM, MixtralConfig

    config = MixtralConfig(**SIZES, num_key_value_heads=1, num_local_experts=4)
    config.output_router_logits = True
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).to(device)
    batch = padded_tokens()
    return train(model, lambda: model(**batch).loss)


def lstm_ctc():
    lstm = nn.LSTM(40, 64, num_layers=3, dropout=0.2, bidirectional=True)
    model = nn.Sequential(lstm, nn.Linear(128, 29)).to(device)
    frames, lengths = torch.randn(50, 4, 40).to(device), torch.tensor([50, 44, 37, 30])
    labels, label_lengths = torch.randint(1, 29, (4, 12)).to(device), torch.tensor([12, 9, 10, 5])

    def loss():
        packed, _ = lstm(nn.utils.rnn.pack_padded_sequence(frames, lengths))
        scores = model[1](nn.utils.rnn.pad_packed_sequence(packed)[0]).log_softmax(2)
        return nn.functional.ctc_loss(scores, labels, lengths, label_lengths)

    return train(model, loss)


@torch.no_grad()
def whisper():
    from transformers import WhisperConfig, WhisperFeatureExtractor, WhisperForConditionalGeneration

    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 256}
    config = WhisperConfig(
        **{
            f"{side}_{name}": size
            for side in ("encoder", "decoder")
            for name, size in sizes.items()
        },
        d_model=128,
        max_source_positions=100,
    )
    model = WhisperForConditionalGeneration(config).to(device).eval()
    sound = torch.sin(torch.arange(24000) * 0.17) + 0.1 * torch.randn(24000)
    features = WhisperFeatureExtractor(chunk_length=2)(
        sound.numpy(), sampling_rate=16000, return_tensors="pt", device=device
    )
    return [model.generate(features.input_features.to(device), max_new_tokens=4)]


@torch.no_grad()
def faster_rcnn():
    from torchvision.models.detection import FasterRCNN
    from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    model = FasterRCNN(backbone, 5, min_size=128, max_size=160, rpn_post_nms_top_n_test=40)
    return list(model.to(device).eval()([torch.rand(3, 100, 120).to(device)])[0].values())


@torch.no_grad()
def llama():
    from transformers import AutoModelForCausalLM, LlamaConfig

    config = LlamaConfig(**SIZES, num_key_value_heads=1, eos_token_id=None)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).to(device).eval()
    prompt = torch.randint(512, (2, 9)).to(device)
    sampling = {"do_sample": True, "temperature": 0.8, "top_k": 50, "top_p": 0.9}
    return [model.generate(prompt, max_new_tokens=4, repetition_penalty=1.1, **sampling)]


torch.manual_seed(0)
models = (bert, bert_bf16, mixtral, lstm_ctc, whisper, faster_rcnn, llama)
results = {model.__name__: model for model in models}[sys.argv[1]]()
states = [torch.get_rng_state(), *(torch.cuda.get_rng_state_all() if device == "cuda" else [])]
print(hashlib.sha256(str([it.tolist() for it in results + states]).encode()).hexdigest())
