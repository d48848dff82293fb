"""The records in event files, and how they are named and packed."""
