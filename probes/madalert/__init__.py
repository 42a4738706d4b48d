"""MadAlert, which is how MaDDash sums up a grid: rules that find patterns in its statuses."""
