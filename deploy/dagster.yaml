# For Dagster's processes on several machines, with their shared state in PostgreSQL.
# This is Dagster's own PostgreSQL storage, with its connections on UTC.
storage:
  custom:
    module: loop_pipeline.defs.postgres
    class: PostgresStorage
    config:
      postgres_url:
        env: DAGSTER_POSTGRES_URL

telemetry:
  enabled: false

nux:
  enabled: false

run_coordinator:
  module: dagster.core.run_coordinator
  class: QueuedRunCoordinator
  config:
    max_concurrent_runs: 8
    dequeue_interval_seconds: 1

retention:
  sensor:
    purge_after_days:
      skipped: 1
      failure: 30

# Dagster fails a run that never starts, and launches one that died again. A failed step is not retried this way.
run_monitoring:
  enabled: true
  start_timeout_seconds: 600
  poll_interval_seconds: 30

run_retries:
  enabled: true
  max_retries: 5
  retry_on_asset_or_op_failure: false

sensors:
  use_threads: true
  num_workers: 4

# Otherwise every run prints its DEBUG lines.
python_logs:
  python_log_level: INFO

# What a library prints may hold logged text, and `loop forget` cannot reach Dagster's copy.
compute_logs:
  module: dagster.core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
