"""The one way to tell whether a path still leads to the same file, unchanged."""

import os
from typing import NamedTuple


class Stamp(NamedTuple):
    device: int
    inode: int
    size: int
    written: int  # when its bytes last changed, in nanoseconds. Programs can set this
    changed: int  # when anything about it last changed, a rename or a new link included

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def is_at(self, path: str) -> bool:
        """Whether the path leads to this file, unchanged. It is quicker than making a stamp to compare."""
        try:
            now = os.stat(path)
        except OSError:
            return False
        return self == (now.st_dev, now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns)

    def is_same_file(self, other: "Stamp") -> bool:
        return (self.device, self.inode) == (other.device, other.inode)


def stamp(file: str | os.PathLike[str] | int) -> Stamp:
    """Of a path or a descriptor. Raises OSError."""
    return Stamp.of(os.stat(file))
