"""The commands of `tyndall-hub`.

Each imports what it needs only when it runs: all the libraries together take seconds to load.
"""
