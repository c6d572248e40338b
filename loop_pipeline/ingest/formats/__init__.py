"""A reader for each format of records. `catalog` lists them."""
