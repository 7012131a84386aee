"""The same as `gbrank train`."""

import sys

from gbrank.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
