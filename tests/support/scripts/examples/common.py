"""What lets the examples start from the same weights in either library."""

import json

import numpy as np
import torch

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def seeded(model):
    random = np.random.default_rng(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.copy_(torch.from_numpy(random.uniform(-0.3, 0.3, parameter.shape)))
    return model


def report(**results):
    print(json.dumps({"device": device.type, **results}))
