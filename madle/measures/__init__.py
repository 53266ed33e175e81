"""Measures of the participant's speech that need no model. docs/measures.md defines each."""
