"""The catalogue of datasets: which files there are, and which hosts hold them."""

from roost.catalog.model import DataFile, Dataset, Holding
from roost.catalog.store import Catalog, default_path

__all__ = ["Catalog", "DataFile", "Dataset", "Holding", "default_path"]
