"""The tick: collect, load, decide, deliver, push, save. Start reading at `run.Tick.run`."""
