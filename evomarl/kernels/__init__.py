"""Compile plain Python functions for CPU threads or CUDA, and draw random numbers in them."""

from evomarl.kernels.kernel import Kernel, coalesced, compile_seconds
from evomarl.kernels.linking import bind
from evomarl.kernels.primitives import lane_count, thread, unsigned

__all__ = ["Kernel", "bind", "coalesced", "compile_seconds", "lane_count", "thread", "unsigned"]
