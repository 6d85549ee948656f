"""The tests that train or replay for too long to be part of `make test`."""

import sys

import pytest

if __name__ == "__main__":
    sys.exit(pytest.main(["-m", "long", "--durations=0", *sys.argv[1:]]))
