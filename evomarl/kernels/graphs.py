"""Replay a chain of small operations on a card as one CUDA graph, which spares the host each."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

MOST_GRAPHS = 4
#: A larger tensor is not worth holding twice.
MOST_STEADY_NUMBERS = 2**24


def capture(
    work: Callable[[], Tensor], device: torch.device, shared: dict[str, Any]
) -> Callable[[], Tensor]:
    """Gives a function that does the work again. Graphs with one `shared` use the same memory.

    `torch.cuda.graph` would empty the allocator's cache, which costs more than a round of PPO.
    """
    graph = torch.cuda.CUDAGraph()
    if not shared:
        shared.update(stream=torch.cuda.Stream(device), pool=torch.cuda.graph_pool_handle())
    with torch.cuda.stream(shared["stream"]):
        graph.capture_begin(shared["pool"], capture_error_mode="thread_local")
        try:
            result = work()
        finally:
            graph.capture_end()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


class Replayed:
    """`function(changing, *steady)`, which must never wait for the card.

    A graph holds addresses, so a new one is captured whenever a steady tensor is at another. The
    result holds only until the next call.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function, self._compiled = function, False
        self._graphs: dict[object, tuple[Tensor, Callable[[], Tensor]]] = {}
        self._shared: dict[str, Any] = {}

    def __call__(self, changing: Tensor, *steady: Tensor) -> Tensor:
        if not self._compiled:
            self._compiled = True
            return self._function(changing, *steady)
        key = changing.shape, *((each.data_ptr(), each.shape, each.stride()) for each in steady)
        if key not in self._graphs:
            own = changing.clone()
            work = partial(self._function, own, *steady)
            self._graphs[key] = own, capture(work, own.device, self._shared)
            if len(self._graphs) > MOST_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
        own, replay = self._graphs[key]
        own.copy_(changing)
        return replay()


class Steady:
    """On a card, moves each round's tensors to where the last round's were, so graphs live on."""

    def __init__(self) -> None:
        self._kept: dict[int, Tensor] = {}

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        """It takes them over, and the next call overwrites them."""
        return [self._move(*pair) for pair in enumerate(tensors)]

    def _move(self, place: int, tensor: Tensor) -> Tensor:
        if not tensor.is_cuda or tensor.numel() > MOST_STEADY_NUMBERS:
            return tensor
        if place not in self._kept or self._kept[place].shape != tensor.shape:
            self._kept[place] = tensor
        return self._kept[place].copy_(tensor)
