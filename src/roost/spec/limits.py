"""How large an experiment may be. Each limit is far above real use, and stops a slip before it eats the machine."""

MAX_POINTS = 10_000_000  # in one step, counted before only_if
MAX_STEPS = 10_000
MAX_NESTING = 16  # experiments within experiments
MAX_FILE_BYTES = 16 * 2**20  # the experiment file
MAX_TABLE_BYTES = 2**30
MAX_WORKBOOK_BYTES = 256 * 2**20  # once unpacked
MAX_CELLS = 100_000_000  # in a workbook's sheet or a Parquet file
MAX_VALUE_BYTES = 100_000  # Linux refuses an environment variable of 128 KiB
MAX_NAME_LENGTH = 100  # names become parts of file names
