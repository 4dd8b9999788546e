"""From a file's bytes to exact values."""
