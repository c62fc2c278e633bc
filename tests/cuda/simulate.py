"""Run the cases through the CUDA backend in Numba's simulator, and save what they give.

The simulator must be switched on before Numba is imported, so this is a program of its own.
"""

import sys
import threading
import warnings

import torch
from numba.cuda.simulator.kernel import BlockThread

from evomarl.kernels import cpu, cuda, kernel
from evomarl.kernels.primitives import read_four
from tests.cuda.cases import CASES, run_case

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "overflow encountered")
    # The simulator's device memory is the host's, and each of its threads is a Python thread.
    cuda.view, cuda._current_stream, cuda.BLOCK, cuda.WARP = torch.Tensor.numpy, lambda _: 0, 8, 4
    cuda.scope, cuda._one_read_of_four = cpu.scope, lambda: read_four
    cuda._starter = lambda kernel: (
        lambda blocks, stream, arguments, times: [
            kernel[blocks, cuda.BLOCK, stream](*arguments) for _ in range(times)
        ]
    )
    # No kernel has a barrier, and threads that take turns do not fight over the interpreter.
    start = BlockThread.start
    BlockThread.start = lambda thread: (start(thread), threading.Thread.join(thread))
    kernel.backend_for = lambda tensor: cuda
    torch.save({case: run_case(case) for case in CASES}, sys.argv[1])
