"""`ftstore serve`: a model or a store over HTTP. All but `settings` needs the 'serve' extra."""
