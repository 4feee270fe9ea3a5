"""Event labels: rules that users extend, and a learned part."""
