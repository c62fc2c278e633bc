"""A pretend card: CPU tensors that are marked as CUDA ones, and held to CUDA's rules on devices.

Values are real, so whole runs go through. It notes each call that a card would refuse, and the most
memory that marked tensors held at once.
"""

import contextlib
import traceback
import types
import weakref

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

from evomarl.kernels import cpu, kernel, machine

CARD = torch.device("cuda", 0)
MAY_INDEX_FROM_THE_HOST = ("index", "index_put_", "_index_put_impl_")


def _names_a_card(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


def _storage(tensor):
    with torch._C.DisableTorchFunction():
        while not torch._C._has_storage(tensor):  # Within vmap.
            tensor = torch._C._functorch.get_unwrapped(tensor)
        return tensor.untyped_storage()


def on_card(tensor):
    return hasattr(_storage(tensor), "on_card")


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.on_card = _names_a_card(device)
        return generator

    def __init__(self, device="cpu"):
        super().__init__()

    @property
    def device(self):
        return CARD if self.on_card else machine.CPU


class PretendCard:
    def __init__(self):
        self.faults, self.held, self.most_held = set(), 0, 0

    def mark(self, tensor):
        if not on_card(tensor):
            storage = _storage(tensor)
            storage.on_card = True
            self._count(storage.nbytes())
            weakref.finalize(storage, self._count, -storage.nbytes())
        return tensor

    def _count(self, size):
        self.held += size
        self.most_held = max(self.most_held, self.held)

    def fault(self, what):
        frames = [frame for frame in traceback.extract_stack() if "/evomarl/" in frame.filename]
        self.faults.add(f"{what} at {frames[-1].filename}:{frames[-1].lineno}" if frames else what)

    def move(self, tensor, to_card):
        if to_card == on_card(tensor):
            return tensor
        with _disable_current_modes():
            copy = tensor.clone()
        return self.mark(copy) if to_card else copy

    def view(self, tensor):
        if not on_card(tensor):
            self.fault("a host tensor is given to a kernel on the card")
        with torch._C.DisableTorchFunction():
            return tensor.detach().numpy()


class _Devices(TorchFunctionMode):
    """Answers where a tensor is, and puts new ones where they were asked to be."""

    def __init__(self, card):
        super().__init__()
        self.card = card

    def __torch_function__(self, function, types, arguments=(), options=None):
        card, options, name = self.card, options or {}, getattr(function, "__name__", "")
        if name == "__get__" and function.__self__.__name__ in ("device", "is_cuda"):
            if on_card(arguments[0]):
                return CARD if function.__self__.__name__ == "device" else True
        elif name in ("numpy", "__array__") and on_card(arguments[0]):
            card.fault("NumPy reads the card")
        wanted = self._destination(name, arguments, options)
        if wanted:
            arguments, options = tree_map(
                lambda value: "cpu" if _names_a_card(value) else value, (arguments, options)
            )
        result = function(*arguments, **options)
        if wanted is not None and isinstance(result, torch.Tensor):
            fresh = name not in ("to", "cpu", "as_tensor") and wanted
            result = card.mark(result) if fresh else card.move(result, wanted)
        generator = options.get("generator")
        if generator is not None and getattr(generator, "on_card", False) != on_card(result):
            card.fault(f"{name} has its generator on the other device")
        return result

    @staticmethod
    def _destination(name, arguments, options):
        """Whether a call asks for the card or for the host. None if it asks for neither."""
        if name == "cpu":
            return False
        for value in (
            (*arguments[1:], options.get("device")) if name == "to" else [options.get("device")]
        ):
            if isinstance(value, torch.Tensor):
                return on_card(value)
            if isinstance(value, str | torch.device):
                return _names_a_card(value)
        return on_card(arguments[0]) if name == "new_tensor" else None


class _Rules(TorchDispatchMode):
    """An operation on the card takes no host tensor but a single number, and gives card tensors."""

    def __init__(self, card):
        super().__init__()
        self.card = card

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        name, writes = function._schema.name.removeprefix("aten::"), function._schema.is_mutable
        tensors = [t for t in tree_leaves((arguments, options)) if isinstance(t, torch.Tensor)]
        result = function(*arguments, **options or {})
        if name == "copy_" or not any(map(on_card, tensors)):
            return result
        if name in MAY_INDEX_FROM_THE_HOST and on_card(arguments[0]):
            tensors = [t for t in tensors if not any(t is index for index in arguments[1])]
        strays = [t for t in tensors if not on_card(t) and (t.ndim or name in ("cat", "stack"))]
        if strays or (writes and not on_card(tensors[0])):
            self.card.fault(f"{name} mixes devices")
        for tensor in () if writes else tree_leaves(result):
            if isinstance(tensor, torch.Tensor):
                self.card.mark(tensor)
        return result


@contextlib.contextmanager
def pretend_card():
    card, backend, save = PretendCard(), types.ModuleType("pretend card"), torch.save
    backend.view, backend.scope, backend.build = card.view, cpu.scope, cpu.build

    def save_from_anywhere(*arguments):
        with torch._C.DisableTorchFunction(), _disable_current_modes():
            save(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "backend_for", lambda tensor: backend if on_card(tensor) else cpu)
        patch.setattr(machine, "_why_no_cuda", lambda: None)
        patch.setattr(torch, "Generator", Generator)
        patch.setattr(torch, "save", save_from_anywhere)
        answers = {"device_count": 1, "synchronize": None, "mem_get_info": (80e9, 80e9)}
        for name, answer in (answers | {"memory_reserved": 0, "memory_allocated": 0}).items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
        with _Rules(card), _Devices(card):
            yield card
