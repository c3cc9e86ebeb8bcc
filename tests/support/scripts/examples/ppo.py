"""Proximal policy optimization, from one NumPy rollout buffer that is filled again for each update."""

import numpy as np
import torch
from common import device, report, seeded
from torch import nn
from torch.distributions.categorical import Categorical
from torch.utils.tensorboard import SummaryWriter

STEPS, WORLDS = 8, 4
random = np.random.default_rng(2)
actor, critic = agent = nn.ModuleList(
    nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, outputs)) for outputs in (2, 1)
)
optimizer = torch.optim.Adam(seeded(agent).to(device).parameters(), 0.02, eps=1e-5)
buffer = {name: np.zeros((STEPS, WORLDS), np.float32) for name in ("action", "log_prob", "reward", "value")}
buffer["state"] = np.zeros((STEPS, WORLDS, 2), np.float32)
rollout = {name: torch.from_numpy(array) for name, array in buffer.items()}  # made once, and sees each refill
state, losses = random.standard_normal((WORLDS, 2)), []  # the position and speed of a cart

writer = SummaryWriter("runs")
for update in range(3):
    for step in range(STEPS):
        buffer["state"][step] = state
        with torch.no_grad():
            seen = torch.Tensor(state).to(device)
            policy = Categorical(logits=actor(seen))
            # Drawn by NumPy, since the libraries' random streams differ.
            buffer["action"][step] = random.random(WORLDS) < policy.probs[:, 1].cpu().numpy()
            rollout["log_prob"][step] = policy.log_prob(rollout["action"][step].to(device))
            rollout["value"][step] = critic(seen).flatten()
        state[:, 1] += buffer["action"][step] - 0.5
        state[:, 0] += 0.1 * state[:, 1]
        buffer["reward"][step] = -(state[:, 0] ** 2)
    returns = np.cumsum(buffer["reward"][::-1], 0)[::-1].copy()
    advantages = torch.as_tensor(returns - buffer["value"], device=device).flatten()
    batch = {name: each.flatten(0, 1).to(device) for name, each in rollout.items()}
    for chosen in random.permutation(STEPS * WORLDS).reshape(2, -1):
        policy = Categorical(logits=actor(batch["state"][chosen]))
        ratio = (policy.log_prob(batch["action"].long()[chosen]) - batch["log_prob"][chosen]).exp()
        gain = (advantages[chosen] - advantages.mean()) / advantages.std()
        loss = torch.max(-gain * ratio, -gain * ratio.clamp(0.8, 1.2)).mean() - 0.01 * policy.entropy().mean()
        loss += (
            (critic(batch["state"][chosen]).view(-1) - torch.tensor(returns).view(-1)[chosen]).square().mean()
        )
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
        optimizer.step()
        losses.append(loss.item())
    writer.add_scalar("loss", loss, update)
    writer.add_histogram("weights", actor[0].weight, update)
writer.close()
report(losses=losses, values=buffer["value"][-1].tolist())
