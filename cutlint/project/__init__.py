"""Which files make up a project, and how they include each other."""
