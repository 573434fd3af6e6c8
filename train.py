"""The same as `aggravation train`."""

import sys

from aggravation_agents.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    main()
