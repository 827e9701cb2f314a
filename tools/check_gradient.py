"""`pynn gradcheck`, from a checkout."""

import sys

from pynn.cli import main

if __name__ == "__main__":
    sys.exit(main(["gradcheck", *sys.argv[1:]]))
