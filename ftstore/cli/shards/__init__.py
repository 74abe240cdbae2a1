"""Many inputs, each to an output of its own, in parallel, and only those that are not yet finished.

A lone file and each shard go through the same function, in tables/converting.py.
"""

from ftstore.cli.shards.running import process_shards

__all__ = ["process_shards"]
