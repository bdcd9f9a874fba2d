"""Spiders for mailing-list archives other than Pipermail, for forums and for feeds."""
