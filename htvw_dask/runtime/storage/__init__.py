"""Files and URLs, the claim on a run folder, and the checksummed store."""
