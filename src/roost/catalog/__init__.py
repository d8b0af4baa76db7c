"""Reading the tables and scans that feed the catalogue of datasets."""
