"""The HTTP interface: JSON views over `envhealth.api`."""
