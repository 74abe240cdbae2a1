"""From a text to its tokens, and from their vectors to one."""
