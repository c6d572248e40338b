"""What a fork server imports once, so that the runs that it forks need not."""

# ruff: noqa: F401

import dagster._core.storage.event_log.sqlite
import dagster._core.storage.runs.sqlite
import dagster._core.storage.schedules.sqlite
import dagster._core.storage.sqlite_storage
import dagster._grpc.impl
import huggingface_hub._snapshot_download
import pandas

import loop_pipeline.defs.launch
import loop_pipeline.models.local.onnx_backend
