"""The summary, sentences and layout of an estimate."""
