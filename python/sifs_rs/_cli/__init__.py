"""The `sifs-rs` command."""
