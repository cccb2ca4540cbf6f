from django.dispatch import Signal

# Sent with: instance, changes, severity, markers.
environment_changed = Signal()
