"""A model file and its memory plan to headers, projects and libraries."""
