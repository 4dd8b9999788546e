"""The processes that run the definitions: the UI, the workers, and a run in this process."""
