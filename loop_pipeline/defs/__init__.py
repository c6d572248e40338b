"""All that imports Dagster. The assets are in `assets/`; their jobs, sensors and check steps are derived from them."""
