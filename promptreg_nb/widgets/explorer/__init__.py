"""The workbench: the widget, its prompt trials and its export as report.html."""
