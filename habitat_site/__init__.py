"""A ready site around envhealth: no configuration needed, and `habitat` as its manage.py."""
