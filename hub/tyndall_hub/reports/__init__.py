"""The report for a funder or an agency.

`scope` says which days and sites it is about. `air`, `episodes`, `trust` and `events` work out its
tables, `findings` puts them into sentences, and `files` makes the page and the CSV.
"""
