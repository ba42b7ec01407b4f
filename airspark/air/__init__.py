"""Units, daily statistics, standards and scores: arrays in, arrays out."""
