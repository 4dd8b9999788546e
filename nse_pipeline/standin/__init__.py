"""A loopback imitation of NSE on invented data, for the demo and the tests."""
