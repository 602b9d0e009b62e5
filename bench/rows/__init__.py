"""Each module here is a group of rows, with a function `rows(context) -> list[Row]`."""
