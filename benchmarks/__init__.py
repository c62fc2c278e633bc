"""Speed ratios against peers, and learning studies. Not part of the installed package."""
