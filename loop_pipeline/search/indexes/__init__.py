"""The search index, which a process derives from the store and can always rebuild.

An `Index` is a few saved `Segment`s that never change, each with a mask of the entries in it that are still current.
"""
