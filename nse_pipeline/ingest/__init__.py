"""The jobs that write: resolve, capture, parse, upsert."""
