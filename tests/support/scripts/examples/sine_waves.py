"""Predicts sine waves with two LSTM cells in double precision, trained by LBFGS."""

import numpy as np
import torch
from common import device, report, seeded
from torch import nn


class Predictor(nn.Module):
    def __init__(self):
        super().__init__()
        self.cells, self.head = nn.ModuleList([nn.LSTMCell(1, 5), nn.LSTMCell(5, 5)]), nn.Linear(5, 1)

    def forward(self, waves, future=0):
        states = [[torch.zeros(len(waves), 5, dtype=torch.double, device=device)] * 2] * 2
        outputs = []
        for x in [*waves.split(1, dim=1), *[None] * future]:
            x = outputs[-1] if x is None else x
            for layer, cell in enumerate(self.cells):
                states[layer] = cell(x, tuple(states[layer]))
                x = states[layer][0]
            outputs.append(self.head(x))
        return torch.cat(outputs, dim=1)


torch.save(np.sin((np.arange(12) + 3 * np.arange(4)[:, None]) / 3), "waves.pt")
waves = torch.from_numpy(torch.load("waves.pt", weights_only=False)).to(device)
model = seeded(Predictor().to(device).double())
optimizer, losses = torch.optim.LBFGS(model.parameters(), lr=0.8, max_iter=4), []


def closure():
    optimizer.zero_grad()
    loss = nn.MSELoss()(model(waves[:, :-1]), waves[:, 1:])
    loss.backward()
    losses.append(loss.item())
    return loss


for _ in range(2):
    optimizer.step(closure)
with torch.no_grad():
    report(losses=losses, forecast=model(waves[:1], future=3).cpu().numpy()[0].tolist())
