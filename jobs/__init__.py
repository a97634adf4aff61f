"""Launchable scripts: experiments, benchmarks and a job on an existing cluster."""
