"""The commands that do more, or less, than take missions through the stages."""
