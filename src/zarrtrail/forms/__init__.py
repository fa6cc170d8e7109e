"""Normalizing a store, and all that a shallow store needs: its sources, pins, restore and checks."""
