import sys

from roost.cli import program

sys.exit(program())
