"""The REST API of esmond, for its archiver and its readers."""
