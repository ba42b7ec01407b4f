"""From files to the daily table: parsing, fetched weather and the plausibility checks."""
