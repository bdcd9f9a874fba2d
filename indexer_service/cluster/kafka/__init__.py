"""Kafka as the log that orders the writes of replicas."""
