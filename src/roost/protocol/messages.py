"""What the worker's modules call their config, until they take `WorkerConfig`."""

from typing import Any

Message = dict[str, Any]
