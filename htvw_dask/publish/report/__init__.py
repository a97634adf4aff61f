"""report.html: what it shows, how that is chosen and drawn, and the page itself."""
