"""The search engine interface, and the engines that implement it."""
