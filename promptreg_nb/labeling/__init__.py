"""Human review: the queue, label spreadsheets, and corrections of the judge from labels."""
