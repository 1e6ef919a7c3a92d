"""The `pinns` command. What needs no PyTorch is answered here, before it is imported."""

import gc
import sys
from collections.abc import Sequence

from pinns import configs
from pinns.cli.request import Request
from pinns.errors import FitError, InputError, one_of, require
from pinns.io.console import say

USAGE = """usage: pinns COMMAND [options]

  pinns fit --config NAME_OR_FILE [--out FOLDER]   solve a problem and check the result
  pinns fit --ckpt_path RUN/last.ckpt              resume a run, or extend it
  pinns presets [NAME]                             list the presets, or print one to start from
  pinns validate --ckpt_path RUN                   the loss on fresh points
  pinns test --ckpt_path RUN                       the errors against the reference
  pinns predict --ckpt_path RUN                    the solution on a grid, as CSV

`pinns fit --help` lists every option, and `pinns fit --model.help pinns.ShockPINN` those of a model.
Exit status: 0 ok or unchecked; 1 inaccurate, diverged, interrupted or not saved; 2 bad input."""


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        if command in ("-h", "--help"):
            print(USAGE)
        elif command == "--version":
            from importlib.metadata import version

            print(version("pinns"))
        elif command == "presets":
            require(len(rest) < 2, "usage: pinns presets [NAME]")
            print(USAGE if {"-h", "--help"} & set(rest) else configs.text(rest[0]) if rest else configs.listing())
        else:
            one_of("command", command, ["fit", "validate", "test", "predict", "presets"])
            request = Request(rest)
            require(rest, f"pinns {command} needs --config NAME_OR_FILE or --ckpt_path RUN; see pinns presets")
            gc.disable()  # searching what PyTorch imports for garbage would nearly double the start-up
            from pinns.cli.command import run

            gc.freeze()
            gc.enable()
            run(command, request)
    except (InputError, FitError, OSError) as error:
        say(f"pinns: {error}", sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("pinns: interrupted", file=sys.stderr)
        return 130
    return 0
