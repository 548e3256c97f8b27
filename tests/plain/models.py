"""Attention and the optimizer as the papers write them."""

import torch


def attend(queries, keys, values, chosen, heads):
    """Each query's softmax attention over its own chosen rows, head by head."""
    outputs = []
    for query, rows in zip(queries, chosen.tolist(), strict=True):
        rows = [row for row in rows if row >= 0]
        parts = zip(query.chunk(heads), keys[rows].chunk(heads, 1), values[rows].chunk(heads, 1), strict=True)
        outputs.append(torch.cat([(k @ q).softmax(0) @ v for q, k, v in parts]))
    return torch.stack(outputs)


def bag(table, rows):
    """[bags, members] → [bags, dim], from a dense table. Row 0 is padding."""
    present = torch.from_numpy(rows != 0)
    summed = (table[torch.from_numpy(rows).long()] * present[..., None]).sum(1)
    return summed / present.sum(1, keepdim=True).clamp(min=1).sqrt()


def adagrad(table, squares, gradient, used, rate, calm, keep):
    """A row-wise step on the whole table, in which only the `used` rows' sums fade."""
    squares = torch.where(used, keep * squares + gradient.square().sum(1), squares)
    return table - rate * gradient / (squares[:, None] + calm**2).sqrt(), squares
