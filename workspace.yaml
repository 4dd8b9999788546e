load_from:
  - python_module: nse_pipeline.definitions
