"""A word-level language model that saves itself whole after each epoch, and resumes from that file."""

import argparse
import math
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from common import device, report, seeded
from torch import nn

WORDS, WIDTH, CONTEXT, BATCH = 20, 8, 6, 4


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.lstm = nn.Embedding(WORDS, WIDTH), nn.LSTM(WIDTH, WIDTH, 2)
        self.head = nn.Linear(WIDTH, WORDS)
        self.head.weight = self.embedding.weight

    def forward(self, words, state):
        self.lstm.flatten_parameters()
        if state is None:
            state = [next(self.parameters()).new_zeros(2, BATCH, WIDTH)] * 2
        output, state = self.lstm(self.embedding(words), tuple(each.detach() for each in state))
        return self.head(output), state


class Attending(nn.Transformer):
    def __init__(self):
        super().__init__(WIDTH, 2, 2, 1, 16, dropout=0.0)
        self.embedding, self.decoder = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS)
        angles = torch.arange(CONTEXT).float()[:, None] * torch.exp(-torch.arange(WIDTH) / 2)
        self.register_buffer("positions", angles.sin()[:, None])

    def forward(self, words, state):
        mask = torch.log(torch.tril(torch.ones(len(words), len(words)))).to(words.device)
        x = self.embedding(words) * math.sqrt(WIDTH) + self.positions[: len(words)]
        return self.decoder(self.encoder(x, mask=mask)), state


parser = argparse.ArgumentParser()
parser.add_argument("model", choices=["Recurrent", "Attending"])
parser.add_argument("--save", type=Path, default=Path("model.pt"))
args = parser.parse_args()

text = torch.from_numpy(np.arange(BATCH * 19) ** 2 % WORDS).view(BATCH, -1).t().contiguous().to(device)
if args.save.exists():
    with args.save.open("rb") as file:
        stored = torch.load(file, map_location=device, weights_only=False)
    assert stored["args"] == args
    model, epoch = stored["model"], stored["epoch"] + 1
else:
    model, epoch = seeded(globals()[args.model]()).to(device), 0

losses, state = [], None
for start in range(0, len(text) - 1, CONTEXT):
    model.zero_grad()
    scores, state = model(text[start : start + CONTEXT], state)
    loss = F.nll_loss(
        F.log_softmax(scores, -1).view(-1, WORDS), text[start + 1 : start + CONTEXT + 1].view(-1)
    )
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.25)
    for parameter in model.parameters():
        parameter.data.add_(parameter.grad, alpha=-2 / (1 + epoch))
    losses.append(loss.item())
torch.save({"model": model, "args": args, "epoch": epoch}, args.save)
report(epoch=epoch, losses=losses, parameters=len(list(model.parameters())))
