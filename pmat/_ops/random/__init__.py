"""The distributions that a generator draws from."""
