"""The tick: collect, load, decide, deliver, save."""
