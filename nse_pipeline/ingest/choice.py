from nse_pipeline.datasets.catalog import chosen

__all__ = ["chosen"]
