"""The summaries, sentences and layouts of the three kinds of plan."""
