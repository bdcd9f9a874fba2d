"""Queries, visibility and the engines that answer them."""
