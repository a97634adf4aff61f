"""The parts of jobs/topology_study.py."""
