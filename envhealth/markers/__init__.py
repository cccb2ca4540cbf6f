"""Which markers there are. This is data: nothing is measured until a probe is called."""
