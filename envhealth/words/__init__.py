"""All that turns facts into sentences, in the active language."""
