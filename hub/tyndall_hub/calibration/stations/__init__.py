"""Keeping sensors calibrated from stations. See docs/methods/station-correction.md.

The method works on arrays, a UTC day at a time. `correction.correct` answers for each hour from
the state at the day's start and the hours up to that one, and `learning.learn` turns a whole day
into the next day's state. So a late hour costs only a new run from its own day's start.
"""
