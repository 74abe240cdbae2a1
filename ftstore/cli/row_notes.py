"""The finer points of input and output, as `embed --help` and `predict --help` tell them."""

NOTES = {
    "reading CSV and TSV": (
        "The delimiter is the comma, tab, semicolon or bar that the header uses. A quoted cell may span "
        "lines, but the command stops if those lines also look like whole rows. Then pass --no-quoting, or "
        "trust the quotes by giving both --from and --delimiter."
    ),
    "reading JSON Lines": (
        "A key that none of the first 10,000 objects has is taken for a typo. No row is written until every "
        "key has been seen."
    ),
    "bad rows": (
        "--rejects saves them in FOLDER/NAME.rejected, and their places and faults in NAME.rejected.log. Of "
        "a Parquet row, only the text is saved. A new run on the same input replaces both files, and "
        "another input of that name gets NAME.2.rejected. A file fails all the same if all its rows are "
        "bad, or if over 100 are and they are most of it."
    ),
    "kept columns": (
        "With --keep-all from JSON Lines to JSON Lines, each object keeps its bytes. From JSON Lines to "
        "Parquet, the rows wait in a temporary file until their types are known. --keep then writes lists "
        "and objects as JSON text, and --keep-all as lists and structs. From Parquet to JSON Lines, times "
        "and decimals become strings. From Parquet to Parquet, Spark's INT96 times are kept to the "
        "microsecond, a named pandas index becomes a column, and DuckDB's INTERVAL, VARIANT and TIMETZ "
        "change type. A plain line is kept as the column 'text'."
    ),
    "shards": (
        "Links are followed, and a file with several names is read once. Folders such as _delta_log are "
        "skipped. a.jsonl beside a.jsonl.gz is an error. If a shard has been renamed or compressed since "
        "the last run, or --to has changed, --overwrite deletes its old output. An output that you delete "
        "is made again, and the output of a shard that you delete stays. gzip and zstd are written at level "
        "1, for speed."
    ),
}
