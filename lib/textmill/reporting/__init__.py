"""Terminal tables, pages and the files of a run."""
