# For `dagster dev` in a checkout. `nse-pipeline ui` has a configuration of its own.
telemetry:
  enabled: false
python_logs:
  python_log_level: INFO
  managed_python_loggers: [nse_pipeline]
