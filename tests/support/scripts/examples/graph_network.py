"""Labels the nodes of a graph with two convolutions over its sparse adjacency matrix."""

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from common import device, report, seeded
from torch import nn

NODES = 200


class GraphConvolution(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = nn.parameter.Parameter(torch.FloatTensor(inputs, outputs))
        self.bias = nn.parameter.Parameter(torch.FloatTensor(outputs))

    def forward(self, x, adjacency):
        return torch.spmm(adjacency, torch.mm(x, self.weight)) + self.bias


random = np.random.default_rng(1)
links = scipy.sparse.coo_matrix((np.ones(600), random.integers(NODES, size=(2, 600))), (NODES, NODES))
links = links + links.T + scipy.sparse.eye(NODES)
links = (scipy.sparse.diags(1 / np.asarray(links.sum(1)).ravel()) @ links).tocoo().astype(np.float32)
places = torch.from_numpy(np.vstack([links.row, links.col]).astype(np.int64))
adjacency = torch.sparse_coo_tensor(places, torch.from_numpy(links.data), links.shape).to(device)
features = torch.FloatTensor(random.standard_normal((NODES, 12))).to(device)
labels, known = torch.LongTensor(random.integers(3, size=NODES)).to(device), torch.LongTensor(range(80))

first, second = layers = seeded(nn.ModuleList([GraphConvolution(12, 8), GraphConvolution(8, 3)])).to(device)
optimizer, losses = torch.optim.Adam(layers.parameters(), 0.05, weight_decay=5e-4), []
for _ in range(6):
    optimizer.zero_grad()
    output = F.log_softmax(second(first(features, adjacency).relu(), adjacency), dim=1)
    loss = F.nll_loss(output[known], labels[known])
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
correct = output.max(1)[1].type_as(labels).eq(labels).double()
report(losses=losses, accuracy=(correct.sum() / NODES).item())
