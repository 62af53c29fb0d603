"""Parses the text of a shop's size chart into centimeters.

1. `file_formats` decodes files and HTML, `tokenizer` splits lines into cells, and `line_repair` restores broken rows.
2. `column_layout`, `row_layout` and `list_layout` find tables, with `quantities`, `size_labels` and
   `header_classification` parsing single cells.
3. `table_classification` separates garment columns from body columns, `children` rejects children's tables, `units`
   converts to centimeters, and `normalization` converts to the conventions of `GarmentSize`.
4. `parsing` runs these steps and merges the tables.
"""
