"""Dartmouth run files with their mesh sets, and Sentinel's way of running them."""
