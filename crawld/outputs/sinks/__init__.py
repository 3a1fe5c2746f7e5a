"""One module for each format that items are delivered in."""
