"""Starts and kills the kernel that executes a notebook, without the fixed delays of jupyter_client's defaults."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty
from typing import Any

import zmq
from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.connect import KernelConnectionInfo
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner

from promptreg_nb.cli.kernel_process import KernelProcess
lazy from promptreg_nb.utils.progress_bars import erase_line, is_terminal

# The client connects before the kernel listens, and ZeroMQ's default is to retry every 100 to 200 ms.
_RECONNECT_INTERVAL_MS = 5
_READY_POLL_INTERVAL_S = 0.25
_EXIT_POLL_INTERVAL_S = 0.002


class _KernelClient(AsyncKernelClient):
    def start_channels(self, *args: bool, **kwargs: bool) -> None:
        self.context.setsockopt(zmq.RECONNECT_IVL, _RECONNECT_INTERVAL_MS)
        super().start_channels(*args, **kwargs)

    async def wait_for_ready(self, timeout: float | None = None) -> None:
        """Return at the first IOPub message, which proves that no cell output can be lost.

        The base class then drains IOPub for 200 ms. nbclient ignores the messages of other requests anyway.
        """
        deadline = time.monotonic() + (timeout or float("inf"))
        while time.monotonic() < deadline:
            self.kernel_info()
            with suppress(Empty):
                await self.get_iopub_msg(timeout=_READY_POLL_INTERVAL_S)
                return
            if not await self.is_alive():
                raise RuntimeError("The kernel exited before it replied to kernel_info.")
        raise RuntimeError(f"The kernel did not reply to kernel_info within {timeout} s.")


class _LaunchedProvisioner(LocalProvisioner):
    """Manages a process that is already running."""

    async def launch_kernel(self, cmd: list[str], **kwargs: Any) -> KernelConnectionInfo:
        return self.connection_info


class _LaunchedKernelManager(KernelManager):
    """Ignores the user's kernel specs, which may point at an environment without promptreg."""

    @property
    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(argv=[sys.executable], language="python")

    async def _async_wait(self, pollinterval: float = _EXIT_POLL_INTERVAL_S) -> None:
        await super()._async_wait(pollinterval)


@contextmanager
def start_kernel(kernel_process: KernelProcess, environment: dict[str, str]) -> Iterator[KernelManager]:
    """Start the kernel in `kernel_process` with the extra `environment`. It is killed when the block exits."""
    process, connection_file = kernel_process.process, kernel_process.connection_file
    kernel = _LaunchedKernelManager(client_factory=_KernelClient, connection_file=str(connection_file))
    kernel.provisioner = provisioner = _LaunchedProvisioner(parent=kernel, kernel_spec=kernel.kernel_spec)
    provisioner.process, provisioner.pid = process, process.pid
    if sys.platform != "win32":
        # The process leads its own group, which includes the processes of apps.
        provisioner.pgid = process.pid
        kernel.transport, kernel.ip = "ipc", str(connection_file.with_name("k"))
    kernel.start_kernel()
    try:
        kernel_process.send_environment(environment)
        yield kernel
    finally:
        # Every response is already committed to the cache, so a graceful shutdown is unnecessary.
        if kernel.has_kernel:
            kernel.shutdown_kernel(now=True)
        # The kernel writes progress to this process's terminal, and may have been killed in mid-task.
        if is_terminal(sys.stderr):
            erase_line(sys.stderr)
