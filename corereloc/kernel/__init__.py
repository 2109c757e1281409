"""A target kernel, from whatever holds one: containers, the cache and the catalogue."""
