"""The jobs that read. None touches the network."""
