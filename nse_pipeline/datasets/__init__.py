"""One module for each thing that NSE publishes."""
