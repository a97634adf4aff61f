"""Pretrained models: finding them, running them, and turning their outputs into descriptors."""
