"""The `tyndall` command. Heavy libraries load inside commands, so that help is instant."""
