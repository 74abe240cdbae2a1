"""What every kernel may use: arithmetic, spans of bytes, Unicode, heaps and scratch memory."""
