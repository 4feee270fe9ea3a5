"""What every layer shares: errors, tables, audio sources and clocks."""
