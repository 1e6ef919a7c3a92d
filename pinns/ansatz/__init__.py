"""Networks in windows of time, one form a file, and the timeline that joins them."""
