telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    max_concurrent_runs: 4 # requests to NSE take turns, so more runs would only wait
run_queue:
  dequeue_interval_seconds: 1
# All that a step says goes to the event log, which needs no disk that workers share.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
python_logs:
  python_log_level: INFO
  managed_python_loggers: [nse_pipeline]
retention:
  sensor:
    purge_after_days: { skipped: 3, success: 30, failure: 30 }
  schedule:
    purge_after_days: 90
