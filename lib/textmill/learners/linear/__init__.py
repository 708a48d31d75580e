"""Engines that fit weights to scaled blocks."""
