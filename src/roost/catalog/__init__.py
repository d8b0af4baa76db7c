"""Reading the tables and scans that feed the catalogue of datasets."""

from roost.store.catalog import Catalog, DataFile, default_path

__all__ = ["Catalog", "DataFile", "default_path"]
