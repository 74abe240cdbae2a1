"""`python -m ftstore`."""

import sys

from ftstore.cli import main

if __name__ == "__main__":
    sys.exit(main())
