"""`roost schema`."""

import json
from argparse import Namespace

from roost.spec.keys.schema import json_schema


def main(options: Namespace) -> int:
    print(json.dumps(json_schema(), indent=2))
    return 0
