"""What every room may use: the size limits, threads and progress bars."""
