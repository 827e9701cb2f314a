"""`pynn compare`, from a checkout: python tools/compare_models.py [FILE] [options]."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
    from pynn.cli import main

    sys.exit(main(["compare", *sys.argv[1:]]))
