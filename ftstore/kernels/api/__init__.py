"""What faces Python: binding a model's arrays, and the calls on them."""
