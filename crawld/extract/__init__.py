"""Values from documents."""
