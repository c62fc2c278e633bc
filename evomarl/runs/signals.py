"""Turn signals into a request to stop, which the loop honours between steps."""

import atexit
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.process import BaseProcess
from typing import Any

STOPS = (signal.SIGINT, signal.SIGTERM)
#: A sweep passes a stop on to its workers as this. It is never taken for a second, urgent one.
RELAY = getattr(signal, "SIGUSR1", None)
#: submitit requeues a job on this. If it listens, it gets the signal once the run is saved.
REQUEUE = getattr(signal, "SIGUSR2", None)
#: Compiled code cannot be interrupted. It has this long after a second stop, and then all ends.
GRACE_SECONDS = 2

_received: list[int] = []
_listening = False
_urgent = {signal.SIGTERM}  # A second Ctrl-C must not end a notebook, so only commands add it.
_sweep_process: int | None = None
_until_exit = ExitStack()


def stop_request() -> str | None:
    """Why this process should stop training, if it should."""
    if _received:
        return (
            "the sweep was stopped" if _received[0] == RELAY else signal.Signals(_received[0]).name
        )
    if _sweep_process and _sweep_process != os.getppid():
        return "the sweep was killed"
    return None


def _note(number: int, _: Any) -> None:
    if number in STOPS and any(earlier in STOPS for earlier in _received):
        raise KeyboardInterrupt
    _received.append(number)


@contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def _watchdog() -> Iterator[None]:
    """Python's handlers wait for the main thread. Its wake-up socket hears a signal at once."""
    reader, writer = socket.socketpair()
    over = threading.Event()

    def watch() -> None:
        heard: list[int] = []
        with reader:
            while not over.is_set() and (numbers := reader.recv(16)):
                heard += [number for number in numbers if number in STOPS]
                if len(heard) > 1 and heard[-1] in _urgent and not over.wait(GRACE_SECONDS):
                    os._exit(128 + heard[-1])

    writer.setblocking(False)
    before = signal.set_wakeup_fd(writer.fileno())
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        over.set()
        writer.close()


@contextmanager
def listening() -> Iterator[None]:
    """Within this block, the first signal is a request, and a second stops at once."""
    global _listening
    if _listening or threading.current_thread() is not threading.main_thread():
        yield
        return
    requeue = [REQUEUE] if REQUEUE and callable(signal.getsignal(REQUEUE)) else []
    try:
        _listening = True
        with _watchdog(), _handling([*STOPS, *requeue], _note):
            yield
    finally:
        _listening, requeued = False, REQUEUE in _received
        _received.clear()
    if REQUEUE and requeued:
        signal.raise_signal(REQUEUE)


def in_sweep_worker() -> bool:
    """Whether this is a pool's process. If so, a request holds from now on, for all its jobs.

    A worker must outlive a signal, since the pool kills all the others when one dies.
    """
    global _sweep_process
    if _sweep_process is None and multiprocessing.parent_process():
        _sweep_process = os.getppid()
        atexit.register(_until_exit.close)
        _until_exit.enter_context(listening())
        _until_exit.enter_context(_handling([RELAY] if RELAY else [], _note))
    return _sweep_process is not None


def stop_workers(workers: Iterable[BaseProcess], at_once: bool) -> None:
    """Unless it is at once, each saves its run, and starts no other."""
    for worker in workers:
        with suppress(ProcessLookupError):
            if RELAY and worker.pid and not at_once:
                os.kill(worker.pid, RELAY)
            else:
                worker.kill()


@contextmanager
def command() -> Iterator[None]:
    """For a whole command: a signal outside training stops it, once any workers have saved."""
    relayed: list[int] = []

    def relay(number: int, _: Any) -> None:
        workers = multiprocessing.active_children()
        stop_workers(workers, at_once=bool(relayed))
        if relayed or not workers:
            raise KeyboardInterrupt
        relayed.append(number)

    _urgent.add(signal.SIGINT)
    try:
        with _handling(STOPS, relay):
            yield
    finally:
        _urgent.discard(signal.SIGINT)
        if relayed:
            raise KeyboardInterrupt
