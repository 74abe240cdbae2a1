"""One way to open, download, unpack, read and replace a file."""
