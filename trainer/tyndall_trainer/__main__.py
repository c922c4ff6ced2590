"""Entry point of the `tyndall` command."""

import sys
from importlib.util import find_spec

from tyndall_shared.errors import TyndallError


def main() -> None:
    if not all(find_spec(name) for name in ("typer", "pandas", "tensorflow")):
        sys.exit(
            "tyndall: only the node is installed. For the trainer, run "
            "pip install '.[trainer]' in Tyndall's source folder."
        )
    from tyndall_trainer.cli.app import app

    try:
        app(prog_name="tyndall")
    except TyndallError as error:
        sys.exit(f"tyndall: {error}")


if __name__ == "__main__":
    main()
