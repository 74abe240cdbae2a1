"""Compiles a `tokenizer.json` into the tables that the kernels run, or refuses it.

The `tokenizers` library alone takes hundreds of megabytes for a multilingual vocabulary, so the tokenizer
lives in the file. library.py asks the library how it treats each character, the answers become charts and
tries, and probe.py compares the result with the library before anything is written.

The kernels have no engine for regular expressions, so only known patterns are compiled. Also refused are
dropout, BPE's word prefixes and suffixes, and `Strip` with a `Metaspace` that marks only a text's first word.
"""
