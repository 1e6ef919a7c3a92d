"""What users state: laws, tracks, constants and measurements. Nothing here knows a network."""
