"""The experiment file's JSON Schema, for editors. It knows each key's shape; rules across keys need `roost check`."""

from __future__ import annotations

import copy
from typing import Any

from roost.spec.keys import FILE


def json_schema() -> dict[str, Any]:
    # Draft 7 is the newest that every TOML editor reads.
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "roost experiment",
        **copy.deepcopy(FILE.schema),
    }
