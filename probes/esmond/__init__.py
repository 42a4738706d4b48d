"""esmond, the archive of perfSONAR 3 and 4: its metadata and event types, to our results and back."""
