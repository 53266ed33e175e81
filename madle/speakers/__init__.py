"""Whose speech it is: the caller's marks, voice prints, and what they show."""
