"""Export and import of blind label spreadsheets."""
