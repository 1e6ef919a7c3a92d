"""Conservation laws, with their data and edges."""
