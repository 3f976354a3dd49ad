"""The page in the browser: as a report, or served with its actions by `review --web`."""
