"""How a signature is spelt: `DEFINITION[:OWN_INPUTS:DATASET_FILES]`, and then `|CONDITION` for each condition.

The digests say what went into a task. A condition says where it must have run (`on=HOST`), or what it must have
run after (`after STEP=DIGEST`).
"""

import hashlib
import json
from collections.abc import Iterable
from typing import NamedTuple


class Signature(NamedTuple):
    definition: str
    own_inputs: str
    dataset_files: str
    conditions: list[str]

    @property
    def digests(self) -> tuple[str, str, str]:
        return self.definition, self.own_inputs, self.dataset_files


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def parsed(signature: str) -> Signature:
    digests, *conditions = signature.split("|")
    definition, own_inputs, dataset_files, *_ = *digests.split(":"), "", ""
    return Signature(definition, own_inputs, dataset_files, conditions)


def suffix_for(conditions: Iterable[str]) -> str:
    return "".join(f"|{condition}" for condition in conditions)
