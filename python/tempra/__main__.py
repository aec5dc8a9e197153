"""The commands. Each hands the process over to the program of that name in this package."""

import os
import sys
from pathlib import Path


def _become(name: str) -> None:
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])


def main() -> None:
    _become("tempra")


def main_exec() -> None:
    _become("tempra-exec")


if __name__ == "__main__":
    main()
