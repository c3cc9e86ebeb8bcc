"""A character-level GPT in one file, written for PyTorch on CUDA, alone or under a distributed launcher."""

import argparse
import inspect
import json
import math
import os
from contextlib import nullcontext
from dataclasses import asdict, dataclass

import numpy as np
import torch
import torch._inductor.config as inductor_config
import torch.multiprocessing as mp
import torch.nn as nn
from torch.distributed import all_reduce, destroy_process_group, init_process_group
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel as DDP

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=30)
parser.add_argument("--dtype", default="float16")
parser.add_argument("--resume", action="store_true")
args = parser.parse_args()

assert torch.__version__ >= "2.2" and int(torch.__version__.split(".")[0]) >= 2 and mp.cpu_count() > 0
device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
rank = int(os.environ.get("RANK", -1))
distributed = rank != -1
if distributed:
    init_process_group(backend="nccl" if device == "cuda" else "gloo")
if device == "cuda":
    device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    torch.cuda.set_device(device)
    major, _ = torch.cuda.get_device_capability()
    torch.backends.cuda.matmul.allow_tf32 = major >= 8 and torch.version.cuda is not None
device_type = "cuda" if "cuda" in device else "cpu"
torch.manual_seed(7 + rank)
torch.set_float32_matmul_precision("high")
torch._dynamo.config.suppress_errors = True
inductor_config.coordinate_descent_tuning = True
precision = getattr(torch, args.dtype)
autocast = nullcontext() if device == "cpu" else torch.amp.autocast(device_type=device_type, dtype=precision)


@dataclass
class Config:
    context: int = 8
    vocabulary: int = 16
    width: int = 16
    heads: int = 2


@torch.jit.script
def squared_relu(x: torch.Tensor) -> torch.Tensor:
    return F.relu(x).square()


class GPT(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config, width = config, config.width
        self.tables = nn.ModuleDict(
            {"token": nn.Embedding(config.vocabulary, width), "place": nn.Embedding(config.context, width)}
        )
        self.norm = nn.LayerNorm(width, bias=False)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.mix = nn.Linear(width, width, bias=False)
        self.head = nn.Linear(width, config.vocabulary, bias=False)
        self.head.weight = self.tables.token.weight
        for parameter in self.parameters():
            if parameter.dim() > 1:
                torch.nn.init.normal_(parameter, std=0.2)

    def forward(self, tokens, targets=None):
        batch, length = tokens.size()
        x = self.tables.token(tokens) + self.tables.place(torch.arange(length, device=tokens.device))
        q, k, v = (
            each.view(batch, length, self.config.heads, -1).transpose(1, 2)
            for each in self.qkv(self.norm(x)).split(self.config.width, dim=2)
        )
        with torch.backends.cuda.sdp_kernel(enable_math=True):
            seen = F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).contiguous()
        logits = self.head(x + squared_relu(self.mix(seen.view(batch, length, -1))))
        return logits if targets is None else F.cross_entropy(logits.flatten(0, 1), targets.view(-1))


def get_batch(config):
    data = np.memmap("train.bin", dtype=np.uint16, mode="r")
    starts = torch.randint(len(data) - config.context, (8,))
    rows = torch.stack([torch.tensor(data[i : i + config.context + 1], dtype=torch.long) for i in starts])
    rows = rows.pin_memory() if device_type == "cuda" else rows
    return rows[:, :-1].to(device, non_blocking=True), rows[:, 1:].contiguous().to(device, non_blocking=True)


saved = torch.load("checkpoint.pt", map_location=device) if args.resume else None
config = Config(**saved["config"]) if saved else Config()
model = GPT(config).to(device)
fused = "fused" in inspect.signature(torch.optim.AdamW).parameters and device_type == "cuda"
groups = [
    {"params": [each for each in model.parameters() if each.dim() >= 2], "weight_decay": 0.1},
    {"params": [each for each in model.parameters() if each.dim() < 2], "weight_decay": 0.0},
]
optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95), **({"fused": True} if fused else {}))
scaler = torch.cuda.amp.GradScaler(
    init_scale=256.0, enabled=device_type == "cuda" and args.dtype == "float16"
)
if saved:
    model.load_state_dict({key.removeprefix("_orig_mod."): value for key, value in saved["model"].items()})
    optimizer.load_state_dict(saved["optimizer"])
    torch.set_rng_state(saved["rng"].cpu())
model = bare = torch.compile(model)
if distributed:
    model = DDP(model, device_ids=[device] if device_type == "cuda" else None)

losses = []
for step in range(args.steps):
    for group in optimizer.param_groups:
        group["lr"] = 0.02 * (1.1 + math.cos(math.pi * step / args.steps))
    for micro_step in range(2):
        if distributed:
            model.require_backward_grad_sync = micro_step == 1
        with autocast:
            loss = model(*get_batch(config))
        scaler.scale(loss / 2).backward()
    scaler.unscale_(optimizer)
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad(set_to_none=True)
    loss = loss.detach()
    if distributed:
        all_reduce(loss, op=torch.distributed.ReduceOp.AVG)
    losses.append(loss.item())

if rank <= 0:
    state = {"model": bare.state_dict(), "optimizer": optimizer.state_dict(), "rng": torch.get_rng_state()}
    torch.save({**state, "config": asdict(config), "version": str(torch.__version__)}, "checkpoint.pt")
    with torch.no_grad(), autocast:
        tokens = torch.tensor([[0, 3, 6, 9, 12, 15, 2, 5]], dtype=torch.long, device=device)
        for _ in range(4):
            logits = bare.eval()(tokens[:, -config.context :])[:, -1].float()
            logits[logits < torch.topk(logits, 1).values[:, [-1]]] = -float("Inf")
            tokens = torch.cat((tokens, torch.multinomial(F.softmax(logits, dim=-1), num_samples=1)), dim=1)
    report = {"losses": losses, "sample": tokens[0, 8:].tolist(), "fused": fused, "is_cuda": tokens.is_cuda}
    print(json.dumps({**report, "distributed": distributed}))
if distributed:
    destroy_process_group()
