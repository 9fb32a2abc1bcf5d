"""The HTML report. A module works out what one section shows, and `templates/` lays it out."""
