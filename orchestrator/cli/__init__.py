"""The command line, and the only place that turns an error into an exit status."""

import atexit
import errno
import gc
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence

from orchestrator.base.errors import BuildError, InputError, SplitBuildError, hints_fitted_by
from orchestrator.base.findings import FindingsError
from orchestrator.cli.parser import COMMANDS, CommandHints, parse
from orchestrator.cli.report.output import error_text, findings_text, prepare_streams, show, tell, to_json

_INTERRUPTED = 130
_DISK_FULL = "The disk is full. Free space for the output, the cache or TMPDIR; `split-build cache prune` frees ours."


def main(argv: Sequence[str] | None = None) -> int:
    """Set this process up for one command, and run it."""
    prepare_streams()
    # A large wheel becomes hundreds of thousands of small objects, and hardly any garbage.
    gc.set_threshold(100_000)
    # Python would search them for garbage once more as it exits.
    atexit.register(gc.freeze)
    # A thread that has inflated or deflated a chunk waits this long for one that runs Python. The default is 5 ms.
    sys.setswitchinterval(0.001)
    # CI systems cancel a job with SIGTERM, and it deserves the same tidy exit as Ctrl-C.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    return run_command(list(sys.argv[1:] if argv is None else argv))


def run_command(words: list[str]) -> int:
    """Return the exit status."""
    if not words or words[0] not in COMMANDS:
        return _run(words)
    with hints_fitted_by(CommandHints(words[0]).fit):
        return _run(words)


def _run(words: list[str]) -> int:
    # Wrong usage stops the parser, and a program that asked for JSON must still get it.
    args = Namespace(json="--json" in words, verbose=False)
    try:
        args = parse(words)
        status: int = args.run(args)
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        _report(SplitBuildError("Interrupted."), args)
        return _INTERRUPTED
    except (SplitBuildError, OSError) as caught:
        error = _from_os_error(caught) if isinstance(caught, OSError) else caught
        _report(error, args)
        return error.exit_status


def _from_os_error(error: OSError) -> SplitBuildError:
    message = f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return BuildError(message, _DISK_FULL)
    return InputError(message, "Check the path and its permissions.")


def _report(error: SplitBuildError, args: Namespace) -> None:
    findings = error.findings if isinstance(error, FindingsError) else []
    # Any program that we start can be the one to hit a full disk.
    if any(os.strerror(errno.ENOSPC) in text for text in (error.message, *(finding.message for finding in findings))):
        error.hint = _DISK_FULL
    if errors := [finding for finding in findings if finding.severity == "error"]:
        tell(findings_text(errors, args.verbose))
    tell(error_text(error))
    if args.json:
        show(to_json(error={"message": error.message, "hint": error.hint, "log": error.log}, findings=findings))
