"""Taking the secrets out of an experiment's own words, for files that others will read."""

import hashlib
import math
import os
import re
from collections.abc import Iterator
from typing import Any

from roost.common.redaction import Redactor
from roost.common.urls import shown_within
from roost.plan.definition import SECRETS_READ
from roost.spec.model import Spec

_SECRET_NAME = r"(?i)(.*_)?(token|secret|passw(or)?d|credentials?|(api|access|private|secret)_?key)"


class Censor:
    """Hides any step's `pass_env` and `secrets`, URLs' credentials, and settings whose names say they are secret."""

    def __init__(self, spec: Spec) -> None:
        secrets = set(_secrets(spec))
        self._redactor = Redactor(secrets)
        as_files = [os.fsencode(secret + end) for secret in secrets for end in ("", "\n")]
        self.digests = {hashlib.sha256(each).hexdigest() for each in as_files}  # of files that hold just a secret

    def clean(self, thing: Any) -> Any:
        """Plain data, as strict JSON can hold it."""
        if isinstance(thing, dict):
            return {self.clean(key): self.clean(value) for key, value in thing.items()}
        if isinstance(thing, list | tuple):
            return list(map(self.clean, thing))
        if isinstance(thing, str):
            return self._redactor.text(_without_logins(thing) if "://" in thing else thing)
        is_json = not isinstance(thing, float) or math.isfinite(thing)
        return thing if is_json and not self._redactor.is_in(str(thing)) else self.clean(str(thing))


def _without_logins(text: str) -> str:
    from roost.software.request import without_credentials  # which knows where a conda channel has its token

    return without_credentials(shown_within(text))


def _secrets(spec: Spec) -> Iterator[str]:
    for key, values in list(spec.snapshot.reads.items()):  # other steps may be adding to it
        if key.startswith(SECRETS_READ):
            yield from values.values()
    for name, value in [*spec.vars.items(), *(each for step in spec.steps.values() for each in step.vars.items())]:
        if value[0] == "s" and re.fullmatch(_SECRET_NAME, name):
            yield value[1:]
    for step in spec.steps.values():
        yield from (text for name, text in step.env.items() if re.fullmatch(_SECRET_NAME, name) and "$" not in text)
