"""What envhealth stores: the baseline, its history, silences and the inbox."""
