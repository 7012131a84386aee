"""The same as `gbrank compare`."""

import sys

from gbrank.cli import main

if __name__ == "__main__":
    main(["compare", *sys.argv[1:]])
