"""`meshglass demo`: a centre fed by probes.simulation."""
