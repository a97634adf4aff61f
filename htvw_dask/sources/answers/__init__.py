"""What a person said: the log of a review, and tables of judgements."""
