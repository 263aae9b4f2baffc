"""`python -m cktile`."""

import sys

from cktile._cli import main

if __name__ == "__main__":
    sys.exit(main())
