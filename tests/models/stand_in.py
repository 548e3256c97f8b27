"""A simulated second device. It computes on the CPU, refuses what a GPU would, and counts its copies.

It is stricter than CUDA in one way: indexing by a tensor of the host's is refused, as that is a hidden copy.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("meta")  # the one name that needs neither a driver nor a change to the whole process
aten = torch.ops.aten


class Far(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        with torch.inference_mode(values.is_inference()):
            far = cls._make_wrapper_subclass(
                cls, values.shape, values.stride(), values.storage_offset(), dtype=values.dtype, device=DEVICE
            )
        far.values_ = values
        return far

    def __repr__(self):
        return f"Far({self.values_})"

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})


class StandIn(TorchDispatchMode):
    """Within it, tensors can be made on DEVICE."""

    uploads = downloads = 0

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # importing it takes seconds

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func.overloadpacket is aten.to:  # inference mode leaves it whole
            with self:
                return func.decompose(*args, **kwargs)
        if func is aten._to_copy.default and kwargs.get("device") not in (None, args[0].device):
            self.uploads += kwargs["device"] == DEVICE
            self.downloads += kwargs["device"] != DEVICE
        return _run(func, args, kwargs)


def _run(func, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    far = {id(tensor.values_): tensor for tensor in tensors if isinstance(tensor, Far)}
    if far and any(not isinstance(tensor, Far) and tensor.dim() for tensor in tensors):
        raise RuntimeError(f"{func} mixes tensors of two devices")
    target = kwargs.get("device") or (DEVICE if far else None)
    if not far and target != DEVICE:
        return func(*args, **kwargs)
    args, kwargs = tree_map(_near, (args, kwargs | ({"device": "cpu"} if "device" in kwargs else {})))
    result = func(*args, **kwargs)
    if target != DEVICE:
        return result
    if func._schema.is_mutable:
        return far[id(args[0])]
    return tree_map(lambda leaf: Far(leaf) if isinstance(leaf, torch.Tensor) else leaf, result)


def _near(leaf):
    if isinstance(leaf, Far):
        return leaf.values_
    # torch makes a Python number that is assigned to a slice into a tensor that no mode sees.
    assert not (isinstance(leaf, torch.Tensor) and leaf.is_meta), "a tensor with no values"
    return leaf
