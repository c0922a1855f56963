"""The entry point of the kernel of `promptreg run`: IPython's kernel without the debugger and the completer."""

import gc
import json
import os
import sys
from importlib import import_module

from promptreg_nb.cli.main import tune_process
from promptreg_nb.utils.deferred_imports import defer_imports
from promptreg_nb.utils.gc import pause_gc
from promptreg_nb.utils.progress_bars import bind_command_stream

if __name__ == "__main__":
    tune_process()
    bind_command_stream()
    sys.modules.update(debugpy=None, jedi=None)  # type: ignore[call-overload]
    # Preloaded in parallel with the command's own imports.
    with pause_gc():
        with defer_imports(importer="pandas", imported=r"pandas(\.io\..*|\.util\..*)?"):
            import_module("pandas")
        import_module("promptreg_nb.api.stages")
        kernel_app = import_module("ipykernel.kernelapp")
        # Modules live until the process ends, so later collections need not scan them.
        gc.freeze()
    # The command sends this once it has parsed its arguments and written the connection file.
    if not (environment := sys.stdin.buffer.read()):
        sys.exit()
    os.environ.update(json.loads(environment))
    kernel_app.launch_new_instance()
