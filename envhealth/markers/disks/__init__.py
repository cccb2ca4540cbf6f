"""Disks: their free space, use and outlook, and HOME's storage."""
