"""The script `icl`. The guard's package has it too, and may lack the libraries for it."""

import sys

from icltools.core.errors import missing_install


def run() -> None:
    try:
        from .main import main
    except ModuleNotFoundError as error:
        print(f"icl: error: {missing_install(error) or error}", file=sys.stderr)
        sys.exit(2)
    main()


if __name__ == "__main__":
    run()
