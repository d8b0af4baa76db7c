"""What a results folder holds: journals, logs, blobs, output folders and tables."""
