"""The parts behind `ftstore.gensim` and `ftstore.fasttext`."""
