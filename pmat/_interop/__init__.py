"""Other libraries' spellings and formats. They rename and reorder arguments, and hold no mathematics."""
