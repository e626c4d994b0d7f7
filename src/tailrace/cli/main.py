"""The entry point: dispatch, exit codes, and errors that fit one screen."""

import logging
import os
import sys
import time
import traceback
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from importlib import import_module

from tailrace.cli.arguments import build_parser
from tailrace.cli.output import NoteHandler, print_json, say
from tailrace.model import secrets
from tailrace.model.errors import Problem, TailraceError, UsageError

FAILED, BAD_USAGE, COULD_NOT_COMPARE, INTERRUPTED = 1, 2, 3, 130
_PROBLEMS_SHOWN = 10
# A command's module is imported only when it runs.
_MODULES = {
    "sync": "copying",
    "run": "copying",
    "verify": "verifying",
    "check": "inspecting",
    "explain": "inspecting",
    "jobs": "jobs",
    "connectors": "reference",
    "demo": "demo",
}


def main(argv: Sequence[str] | None = None) -> int:
    started = time.monotonic()
    arguments = build_parser().parse_args(argv, Namespace(started=started, progress=None))
    if argv is None:
        _hide_secrets_from_process_list()
    logger, handler = logging.getLogger("tailrace"), NoteHandler()
    logger.addHandler(handler)
    # py4j logs a stack trace whenever the JVM goes away.
    logging.getLogger("py4j").disabled = True
    logging.getLogger().addHandler(logging.NullHandler())
    try:
        return getattr(import_module(f"tailrace.cli.{_MODULES[arguments.command]}"), arguments.command)(arguments)
    except KeyboardInterrupt:
        say("Interrupted.")
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except Exception as error:
        if os.environ.get("TAILRACE_DEBUG"):
            say(traceback.format_exc())
        return _report(error, arguments)
    finally:
        logger.removeHandler(handler)


def _hide_secrets_from_process_list() -> None:
    shown = []
    for argument in sys.argv[1:]:
        name, equals, _ = argument.partition("=")
        shown.append(
            f"{name}={secrets.MASK}" if equals and secrets.is_secret_name(name) else secrets.mask_urls(argument)
        )
    if shown != sys.argv[1:]:
        os.environ.setdefault("SPT_NOENV", "1")
        import_module("setproctitle").setproctitle(" ".join(["tailrace", *shown]))


def _report(error: Exception, arguments: Namespace) -> int:
    unexpected = Problem(
        "internal", f"{type(error).__name__}: {error}", "This may be a bug. TAILRACE_DEBUG=1 shows where."
    )
    problems = error.problems if isinstance(error, TailraceError) else (unexpected,)
    most = len(problems) if arguments.command == "check" else _PROBLEMS_SHOWN
    for problem in problems[:most]:
        say(str(problem) if problem.where else f"error: {problem}")
    if len(problems) > most:
        say(f"... and {len(problems) - most} more, which --json lists.")
    if arguments.command == "check":
        say(f"{len(problems)} problem{'s' * (len(problems) != 1)} found. Nothing was written.")
    if arguments.json:
        seconds = time.monotonic() - arguments.started
        nothing = {"rows_read": 0, "rows_written": 0, "seconds": seconds, "startup_seconds": seconds}
        so_far = asdict(arguments.progress("failed")) if arguments.progress else nothing
        print_json({**so_far, "status": "failed", "problems": [asdict(problem) for problem in problems]})
    if isinstance(error, UsageError):
        return BAD_USAGE
    return COULD_NOT_COMPARE if arguments.command == "verify" else FAILED
