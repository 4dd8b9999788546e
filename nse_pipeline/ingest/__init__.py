"""The jobs that ask NSE."""
